#include "templates/values/value.h"

#include <algorithm>
#include <array>
#include <bit>

namespace weft::models::jinja {
namespace {

struct TextBuffer : Object {
  Text text;
  /// False of a template's constants, which threads share.
  bool may_grow = false;
};

struct ItemBuffer : Object {
  Values items;
};

struct DictBuffer : Object {
  Dict entries;
};

template <class Buffer>
std::shared_ptr<Object> new_buffer() {
  return std::allocate_shared<Buffer>(Counted<Buffer>());
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;
Value::Value(Kind kind, std::int64_t number) : kind_(kind), number_(number) {}

Value& Value::operator=(Value other) noexcept {
  kind_ = other.kind_;
  flavor_ = other.flavor_;
  depth_ = other.depth_;
  number_ = other.number_;
  size_ = other.size_;
  object_.swap(other.object_);
  return *this;
}

Value Value::undefined(const Value& name) {
  Value value = name.is(Kind::string) ? name.with(Flavor::ordinary) : Value();
  value.kind_ = Kind::undefined;
  return value;
}

Value Value::boolean(bool flag) { return {Kind::boolean, flag ? 1 : 0}; }
Value Value::integer(std::int64_t number) { return {Kind::integer, number}; }
Value Value::real(double number) { return {Kind::real, std::bit_cast<std::int64_t>(number)}; }

Value Value::string(std::string_view bytes, bool is_untrusted) {
  Text text;
  text.append(bytes, is_untrusted);
  return string(std::move(text));
}

Value Value::string(Text text) {
  Value value(Kind::string, 0);
  value.size_ = text.view().size();
  value.object_ = new_buffer<TextBuffer>();
  value.as<TextBuffer>().text = std::move(text);
  return value;
}

Value Value::sequence(Kind kind, Values items) {
  Value value(kind, 0);
  for (const Value& item : items) value.contain(item);
  value.depth_ = std::max<std::uint8_t>(value.depth_, 1);
  value.size_ = items.size();
  value.object_ = new_buffer<ItemBuffer>();
  value.as<ItemBuffer>().items = std::move(items);
  return value;
}

Value Value::list(Values items) { return sequence(Kind::list, std::move(items)); }

Value Value::pair(Value first, Value second) {
  return sequence(Kind::tuple, {std::move(first), std::move(second)});
}

Value Value::dict(Dict entries) {
  Value value(Kind::dict, 0);
  for (const Dict::Entry& entry : entries) {
    value.contain(entry.key);
    value.contain(entry.value);
  }
  value.size_ = entries.size();
  value.object_ = new_buffer<DictBuffer>();
  value.as<DictBuffer>().entries = std::move(entries);
  return value;
}

Value Value::object(Kind kind, std::unique_ptr<Object> content) {
  Value value(kind, 0);
  value.object_ = Budget::adopt(std::move(content));
  return value;
}

void Value::contain(const Value& part) {
  if (part.depth_ == max_depth) refuse("lists and dicts nest more than {} deep", max_depth);
  depth_ = std::max<std::uint8_t>(depth_, part.depth_ + 1);
}

bool Value::is_true() const {
  if (is(Kind::none) || is(Kind::undefined)) return false;
  if (is_number()) return as_real() != 0;
  return kind_ > Kind::dict || size_ > 0;
}

bool Value::is_same(const Value& other) const {
  return kind_ == other.kind_ && number_ == other.number_ && size_ == other.size_ &&
         object_ == other.object_;
}

std::int64_t Value::as_integer() const {
  if (!is_integral()) refuse_as("an integer");
  return number_;
}

double Value::as_real() const {
  if (!is_number()) refuse_as("a number");
  return is(Kind::real) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const Dict& Value::as_dict() const {
  if (!is(Kind::dict)) refuse_as("a dict");
  return as<DictBuffer>().entries;
}

std::string_view Value::view() const {
  if (!is(Kind::string)) refuse_as("a string");
  return {as<TextBuffer>().text.view().data() + number_, size_};
}

bool Value::is_all_ascii() const {
  if (!is(Kind::string)) refuse_as("a string");
  return as<TextBuffer>().text.is_all_ascii();
}

Text::Run Value::run_at(std::size_t offset) const {
  const Text::Run run = as<TextBuffer>().text.run_at(number_ + offset);
  return {std::min<std::size_t>(run.end - number_, size_), run.is_untrusted};
}

const Value* Value::begin() const {
  if (!is_sequence()) refuse_as("a list");
  return as<ItemBuffer>().items.data() + number_;
}

Value Value::as_kind(Kind kind) const {
  Value value = with(Flavor::ordinary);
  value.kind_ = kind;
  return value;
}

Value Value::slice(std::size_t first, std::size_t last) const {
  Value part = is_markup() ? *this : with(Flavor::ordinary);
  part.number_ += static_cast<std::int64_t>(first);
  part.size_ = last - first;
  return part;
}

Value Value::followed_by(const Value& tail) const {
  return is(Kind::string) ? string_followed_by(tail) : sequence_followed_by(tail);
}

// A value that spans its whole buffer appends to it, unseen by the other values that share it.
Value Value::string_followed_by(const Value& tail) const {
  const std::size_t total = size_ + tail.view().size();
  if (auto& buffer = as<TextBuffer>();
      buffer.may_grow && buffer.text.view().size() == size_ && buffer.text.room() >= tail.size_) {
    buffer.text.append(tail);
    return slice(0, total).with(Flavor::ordinary);
  }
  Text text;
  text.reserve(total + size_);
  text.append(*this);
  text.append(tail);
  Value whole = string(std::move(text));
  whole.as<TextBuffer>().may_grow = true;
  return whole;
}

Value Value::sequence_followed_by(const Value& tail) const {
  const std::size_t total = size_ + tail.size_;
  // A deeper tail might contain this very buffer, which would then own itself.
  if (Values& shared = as<ItemBuffer>().items;
      shared.size() == size_ && shared.capacity() >= total && tail.depth_ <= depth_) {
    for (const Value& item : tail) shared.push_back(item);
    return slice(0, total);
  }
  Values items;
  items.reserve(total + size_);
  for (const Value& item : *this) items.push_back(item);
  for (const Value& item : tail) items.push_back(item);
  return sequence(kind_, std::move(items));
}

Value Value::with(Flavor flavor) const {
  Value value = *this;
  value.flavor_ = flavor;
  return value;
}

std::string_view Value::description() const {
  static constexpr std::array<std::string_view, 16> descriptions = {
      "None",        "an undefined value", "a bool",  "an integer",
      "a float",     "a string",           "a list",  "a tuple",
      "a range",     "a view of a dict",   "a dict",  "a generator",
      "a namespace", "a loop variable",    "a macro", "a function"};
  return descriptions[static_cast<std::size_t>(kind_)];
}

void Value::refuse_as(std::string_view expected) const {
  require_defined();
  refuse("expected {}, but got {}", expected, description());
}

void Value::require_defined() const {
  if (!is(Kind::undefined)) return;
  if (object_ == nullptr) refuse("an item that does not exist is used");
  const std::string_view name = as<TextBuffer>().text.view().substr(number_, size_);
  if (flavor_ == Flavor::forbidden)
    refuse("'{}' is not allowed: lists and dicts are immutable", name);
  refuse("'{:.200}' is undefined", name);
}

}  // namespace weft::models::jinja
