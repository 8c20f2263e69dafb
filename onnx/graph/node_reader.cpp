#include "graph/node_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "errors.h"
#include "file/element_types.h"
#include "graph/linker.h"
#include "run/call.h"

namespace weft::onnx {
namespace {

using Type = AttributeMessage::Type;

std::int64_t checked_count(std::string_view name, std::int64_t value, std::int64_t least) {
  if (value < least || value > std::int64_t{1} << 31) {
    fail(ErrorKind::format, "the attribute '{}' must be from {} to 2^31, got {}", name, least,
         value);
  }
  return value;
}

template <class T>
T last_of(const std::vector<T>& list) {
  return list.empty() ? T() : list.back();
}

}  // namespace

void NodeReader::require_version(std::int64_t oldest) const {
  if (version_ < oldest)
    fail(ErrorKind::unsupported, "opset {} is older than {}", version_, oldest);
}

bool NodeReader::has_input(std::size_t position) const {
  return position < input_count() && node_.inputs[position] != no_value;
}

bool NodeReader::has_output(std::size_t position) const {
  return position < output_count() && node_.outputs[position] != no_value;
}

void NodeReader::refuse_input(std::size_t position, std::string_view what) const {
  if (has_input(position)) fail(ErrorKind::unsupported, "the input '{}' is not supported", what);
}

int NodeReader::packed_bits(std::size_t position) const {
  const TensorMessage* message =
      has_input(position) ? linker_.values()[node_.inputs[position]].message : nullptr;
  return message ? element_type(message->type).bits : 0;
}

const BoundAttribute* NodeReader::find(std::string_view name, Type type) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  found->second.was_read = true;
  if (found->second.message->type != type) {
    constexpr std::string_view names[] = {"",         "a float",  "an integer",
                                          "a string", "a tensor", "a graph",
                                          "floats",   "integers", "strings"};
    fail(ErrorKind::format, "the attribute '{:.200}' must be {}", name, names[type]);
  }
  return &found->second;
}

const BoundAttribute& NodeReader::get(std::string_view name, Type type) {
  const BoundAttribute* found = find(name, type);
  if (!found) fail(ErrorKind::format, "the attribute '{}' is missing", name);
  return *found;
}

void NodeReader::accept(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = attributes_.find(name);
    if (found != attributes_.end()) found->second.was_read = true;
  }
}

std::int64_t NodeReader::integer(std::string_view name, std::optional<std::int64_t> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  return last_of(get(name, Type::integer).message->integer_list);
}

std::optional<std::int64_t> NodeReader::maybe_integer(std::string_view name) {
  return has(name) ? std::optional(integer(name)) : std::nullopt;
}

std::int64_t NodeReader::count(std::string_view name, std::int64_t least,
                               std::optional<std::int64_t> otherwise) {
  return otherwise && !has(name) ? *otherwise : checked_count(name, integer(name), least);
}

bool NodeReader::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

double NodeReader::number(std::string_view name, std::optional<double> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  return last_of(get(name, Type::number).message->number_list);
}

std::optional<double> NodeReader::maybe_number(std::string_view name) {
  return has(name) ? std::optional(number(name)) : std::nullopt;
}

std::string NodeReader::text(std::string_view name) {
  return std::string(last_of(get(name, Type::text).message->text_list));
}

std::string_view NodeReader::choice(std::string_view name,
                                    std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const std::string given = text(name);
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    fail(ErrorKind::unsupported, "the attribute '{}' is '{:.200}', and not one of {}", name, given,
         fmt::format("{}", fmt::join(choices, ", ")));
  }
  return *found;
}

std::optional<DType> NodeReader::maybe_dtype(std::string_view name) {
  return integer(name, 0) == 0 ? std::nullopt : std::optional(dtype(name));
}

DType NodeReader::dtype(std::string_view name) {
  const ElementType type = element_type(integer(name));
  if (!type.dtype || type.bits != 0)
    fail(ErrorKind::unsupported, "the attribute '{}' is the type {}, which weft lacks", name,
         type.name);
  return *type.dtype;
}

Shape NodeReader::integers(std::string_view name) {
  const BoundAttribute* found = find(name, Type::integers);
  return found ? Shape(found->message->integer_list) : Shape();
}

Shape NodeReader::counts(std::string_view name, std::int64_t least) {
  const Shape list = integers(name);
  for (const std::int64_t each : list) checked_count(name, each, least);
  return list;
}

std::vector<double> NodeReader::numbers(std::string_view name) {
  const BoundAttribute* found = find(name, Type::numbers);
  return found ? found->message->number_list : std::vector<double>();
}

std::vector<std::string> NodeReader::texts(std::string_view name) {
  const BoundAttribute* found = find(name, Type::texts);
  if (!found) return {};
  return {found->message->text_list.begin(), found->message->text_list.end()};
}

Tensor NodeReader::tensor(std::string_view name) {
  return linker_.read_tensor(*get(name, Type::tensor).message->tensor_value);
}

std::shared_ptr<const Subgraph> NodeReader::graph(std::string_view name) {
  const BoundAttribute& attribute = get(name, Type::graph);
  return linker_.link_subgraph(*attribute.message->graph_value, *attribute.scope, node_);
}

Attributes NodeReader::all() {
  Attributes values;
  for (const auto& [name, attribute] : attributes_) {
    Attribute& value = values[std::string(name)];
    // clang-format off
    switch (attribute.message->type) {
      case Type::number: value = number(name); break;
      case Type::integer: value = integer(name); break;
      case Type::text: value = text(name); break;
      case Type::tensor: value = tensor(name); break;
      case Type::numbers: value = numbers(name); break;
      case Type::integers: value = get(name, Type::integers).message->integer_list; break;
      case Type::texts: value = texts(name); break;
      default: break;  // It stays unread, and so is refused.
    }
    // clang-format on
  }
  return values;
}

ListArgument::ListArgument(NodeReader& node, std::string_view name, std::size_t position,
                           std::int64_t since)
    : name_(name), position_(position) {
  if (node.version() >= since) return;
  if (node.has_input(position))
    fail(ErrorKind::format, "'{}' is an input only from opset {} on", name, since);
  if (node.has(name)) attribute_ = node.integers(name);
}

std::optional<Shape> ListArgument::of(const Call& call) const {
  return call.has(position_) ? call.integers(position_) : attribute_;
}

Shape ListArgument::required(const Call& call) const {
  const std::optional<Shape> list = of(call);
  if (!list) fail(ErrorKind::format, "'{}' is missing", name_);
  return *list;
}

}  // namespace weft::onnx
