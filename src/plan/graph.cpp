#include "plan/graph.h"

#include <algorithm>
#include <typeinfo>

#include "core/fail.h"
#include "core/layout.h"

namespace weft::plan {
namespace {

std::string exactly(Scalar number) {
  return is_floating_point(number.dtype()) ? fmt::format("{:a}", number.to_double())
                                           : fmt::format("{}", number.to_integer());
}
std::string exactly(const Shape& shape) { return to_string(shape); }
std::string exactly(const std::string& text) { return fmt::format("{}:{}", text.size(), text); }

}  // namespace

Tensor viewed_as(const Tensor& operand, const Shape& shape) {
  Spec spec = operand.spec();
  const std::optional<Shape> strides = reshaped_strides(spec, shape);
  if (!strides) return {};
  spec.shape = shape;
  spec.strides = *strides;
  return tensor_on(impl_of(operand).storage, spec);
}

bool Step::is_pure() const {
  const Traits traits = op->traits();
  return traits.pure && traits.writes.empty() && !traits.random;
}

Tensors Step::written() const {
  const Positions writes = op->traits().writes;
  Tensors list;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (writes.contains(i) && in[i].defined()) list.push_back(in[i]);
  }
  return list;
}

Tensors Step::operands() const {
  Tensors list;
  for (const Tensor& input : in) {
    if (input.defined()) list.push_back(input);
  }
  list.append(out);
  return list;
}

std::string Step::signature() const {
  std::string text = identity_of(*op);
  for (const Tensor& input : in) text += input.defined() ? signature_of(input.spec()) : "none";
  text += ")";
  for (const Tensor& output : out) text += signature_of(output.spec());
  return text;
}

Usage::Usage(const Graph& graph) {
  int position = 0;
  for (const Step& step : graph.steps) {
    Buffers taken;
    for (const Tensor& input : step.in) taken.insert(buffer_of(input));
    for (const Buffer buffer : taken) ++users_[buffer];
    for (const Tensor& target : step.written()) written_.insert(buffer_of(target));
    for (const Tensor& output : step.out) origins_[buffer_of(output)] = {position, output};
    ++position;
  }
  for (const Tensor& output : graph.outputs) outputs_.insert(buffer_of(output));
}

int Usage::users(Buffer buffer) const {
  const auto found = users_.find(buffer);
  return found == users_.end() ? 0 : found->second;
}

int Usage::source(Buffer buffer) const {
  const auto origin = origins_.find(buffer);
  return origin == origins_.end() ? -1 : origin->second.step;
}

int Usage::sole_producer(const Tensor& operand) const {
  const Buffer buffer = buffer_of(operand);
  const auto origin = origins_.find(buffer);
  const bool is_sole = origin != origins_.end() && users(buffer) == 1 && is_private(buffer) &&
                       is_same_operand(origin->second.tensor, operand);
  return is_sole ? origin->second.step : -1;
}

Tensors Usage::live_out(const std::vector<Step>& steps) const {
  Tensors results;
  for (const Step& step : steps) {
    const Buffer buffer = buffer_of(step.out[0]);
    const auto inner_users = std::ranges::count_if(steps, [&](const Step& other) {
      return std::ranges::find(other.in, buffer, buffer_of) != other.in.end();
    });
    if (is_output(buffer) || users(buffer) > inner_users) results.push_back(step.out[0]);
  }
  return results;
}

Specs specs_of(const Tensors& tensors) {
  Specs specs;
  for (const Tensor& tensor : tensors) specs.push_back(tensor.defined() ? tensor.spec() : Spec());
  return specs;
}

std::string identity_of(const Op& op) {
  // Types in two files' anonymous namespaces can share a name, so this uses the `type_info`
  // address.
  std::string text =
      fmt::format("{} {}(", static_cast<const void*>(&typeid(op)), exactly(std::string(op.name())));
  for (const OpParameter& parameter : op.parameters()) {
    text += std::string(parameter.name) + '=' +
            std::visit([](const auto& value) { return exactly(value); }, parameter.value) + ',';
  }
  return text;
}

std::string signature_of(const Spec& spec) {
  return fmt::format("{}{}+{}@{};", spec, spec.strides, spec.offset, spec.device);
}

void erase_deleted_steps(Graph& graph) {
  std::erase_if(graph.steps, [](const Step& step) { return !step.op; });
}

}  // namespace weft::plan
