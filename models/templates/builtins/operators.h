#pragma once

#include "templates/values/value.h"

namespace weft::models::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value operate(Operator op, const Value& a, const Value& b);
/// Unary minus if `sign` is -1, and unary plus if it is 1.
Value with_sign(const Value& number, int sign);

}  // namespace weft::models::jinja
