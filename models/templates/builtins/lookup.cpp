#include "templates/builtins/lookup.h"

#include <algorithm>

#include "templates/builtins/builtins.h"
#include "templates/values/iteration.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

bool changes_its_object(Kind kind, std::string_view method) {
  static constexpr std::string_view of_dict[] = {"clear", "pop", "popitem", "setdefault", "update"};
  static constexpr std::string_view of_list[] = {"append", "clear",  "extend",  "insert",
                                                 "pop",    "remove", "reverse", "sort"};
  if (kind == Kind::dict) return std::ranges::count(of_dict, method) > 0;
  return kind == Kind::list && std::ranges::count(of_list, method) > 0;
}

bool is_indexable(const Value& value) {
  return value.is(Kind::string) || (value.is_sequence() && !value.is(Kind::view));
}

/// By characters, if it is a string.
Value contiguous_slice(const Value& object, std::size_t first, std::size_t count) {
  if (!object.is(Kind::string)) return object.slice(first, first + count);
  const Value rest = object.slice(offset_of(object, first), object.size());
  return rest.slice(0, offset_of(rest, count));
}

}  // namespace

std::optional<Value> own_attribute(const Value& object, const Value& name) {
  const std::string_view word = name.view();
  if (const Builtin* method = find_method(object.kind(), word)) return bound_to(*method, object);
  if (changes_its_object(object.kind(), word))
    return Value::undefined(name).with(Flavor::forbidden);
  if (object.is(Kind::loop)) return object.as<Loop>().attribute(word);
  if (object.flavor() == Flavor::group && (word == "grouper" || word == "list"))
    return object[word == "list" ? 1 : 0];
  // The sandbox hides attributes that start with an underscore.
  if (object.is(Kind::name_space) && !word.starts_with('_')) {
    if (const Value* found = object.as<Namespace>().attributes.find(name)) return *found;
  }
  return {};
}

Value attribute_of(const Value& object, const Value& name) {
  object.require_defined();
  if (std::optional<Value> attribute = own_attribute(object, name)) return *std::move(attribute);
  const Value* item = object.is(Kind::dict) ? object.as_dict().find(name) : nullptr;
  return item != nullptr ? *item : Value::undefined(name);
}

Value item_of(const Value& object, const Value& key) {
  object.require_defined();
  if (object.is(Kind::dict) && Dict::can_be_key(key)) {
    if (const Value* item = object.as_dict().find(key)) return *item;
  } else if (is_indexable(object) && key.is_integral()) {
    const std::int64_t length = length_of(object);
    const std::int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index >= 0 && index < length)
      return object.is(Kind::string) ? contiguous_slice(object, index, 1) : object[index];
  }
  if (!key.is(Kind::string)) return Value::undefined();
  return own_attribute(object, key).value_or(Value::undefined(key));
}

Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(object)) object.refuse_as("a string or a list to slice");
  const std::int64_t length = length_of(object);
  const std::int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) refuse("a slice's step is zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto position = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    const std::int64_t index = bound.as_integer();
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const std::int64_t first = position(start, stride > 0 ? lowest : highest);
  const std::int64_t last = position(stop, stride > 0 ? highest : lowest);
  if (stride == 1) return contiguous_slice(object, first, std::max(last, first) - first);

  const Value all = listed(object);
  Values items;
  for (std::int64_t index = first; stride > 0 ? index < last : index > last; index += stride)
    items.push_back(all[index]);
  if (!object.is(Kind::string)) return Value::sequence(object.kind(), std::move(items));
  Text text;
  for (const Value& character : items) text.append(character);
  return Value::string(std::move(text)).with(object.flavor());
}

}  // namespace weft::models::jinja
