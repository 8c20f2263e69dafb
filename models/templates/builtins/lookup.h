// `a.b`, `a[b]` and `a[b:c:d]`, as Jinja's immutable sandbox has them.

#pragma once

#include <optional>

#include "templates/values/value.h"

namespace weft::models::jinja {

/// A method or an attribute, but no item.
std::optional<Value> own_attribute(const Value& object, const Value& name);
/// An attribute, or else an item, or else undefined. So `schema.items` is always the method.
Value attribute_of(const Value& object, const Value& name);
/// An item, or else an attribute, or else undefined.
Value item_of(const Value& object, const Value& key);
/// Bounds that were left out are None.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace weft::models::jinja
