#include "templates/builtins/operators.h"

#include <cmath>

#include "templates/builtins/formatting.h"
#include "templates/values/iteration.h"
#include "templates/values/numbers.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent == 0) return 1;
  const std::int64_t root = integer_power(base, exponent / 2);
  return checked_product(checked_product(root, root), exponent % 2 == 0 ? 1 : base);
}

// Python rounds a quotient down, so a remainder has the sign of the divisor.

std::int64_t integer_arithmetic(Operator op, std::int64_t a, std::int64_t b) {
  if (op == Operator::add) return checked_sum(a, b);
  if (op == Operator::subtract) return checked_difference(a, b);
  if (op == Operator::multiply) return checked_product(a, b);
  if (op == Operator::power) return integer_power(a, b);
  // Dividing the lowest integer by -1 would trap.
  if (b == -1) return op == Operator::modulo ? 0 : checked_product(a, -1);
  const bool is_rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (op == Operator::modulo) return a % b + (is_rounded_up ? b : 0);
  return a / b - (is_rounded_up ? 1 : 0);
}

double real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::divide) return a / b;
  if (op == Operator::power) {
    const double power = std::pow(a, b);
    if (!std::isfinite(power) && std::isfinite(a) && std::isfinite(b))
      refuse("{} ** {} is no finite, real number", a, b);
    return power;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (op == Operator::modulo) return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && !b.is_true()) refuse("division by zero");
  const bool is_fraction = op == Operator::divide || (op == Operator::power && b.as_real() < 0);
  if (a.is_integral() && b.is_integral() && !is_fraction)
    return Value::integer(integer_arithmetic(op, a.as_integer(), b.as_integer()));
  return Value::real(real_arithmetic(op, a.as_real(), b.as_real()));
}

bool can_be_joined(const Value& value) {
  return value.is(Kind::string) || value.is(Kind::list) || value.is(Kind::tuple);
}

Value repeated(const Value& value, std::int64_t times) {
  const std::size_t count = value.size() == 0 || times < 0 ? 0 : times;
  spend(count);
  if (value.is(Kind::string)) {
    Text text;
    text.append_repeated(value, count);
    return Value::string(std::move(text)).with(value.flavor());
  }
  Values items;
  for (std::size_t round = 0; round < count; ++round) {
    for (const Value& item : value) items.push_back(item);
  }
  return Value::sequence(value.kind(), std::move(items));
}

bool is_member(const Value& part, const Value& whole) {
  if (whole.is(Kind::string)) return find_first(whole.view(), part.view()) != not_found;
  if (whole.is(Kind::dict)) return whole.as_dict().find(part) != nullptr;
  Cursor cursor(whole);
  for (Value item; cursor.next(item);) {
    if (equals(item, part)) return true;
  }
  return false;
}

bool relation_holds(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::equal:
      return equals(a, b);
    case Operator::not_equal:
      return !equals(a, b);
    case Operator::less:
      return std::is_lt(compare(a, b));
    case Operator::less_equal:
      return std::is_lteq(compare(a, b));
    case Operator::greater:
      return std::is_gt(compare(a, b));
    case Operator::greater_equal:
      return std::is_gteq(compare(a, b));
    case Operator::in:
      return is_member(a, b);
    default:
      return !is_member(a, b);
  }
}

}  // namespace

Value operate(Operator op, const Value& a, const Value& b) {
  if (op >= Operator::equal) return Value::boolean(relation_holds(op, a, b));
  if (op == Operator::concatenate) return printed(a).followed_by(printed(b));
  if (a.is_number() && b.is_number()) return arithmetic(op, a, b);
  if (op == Operator::add && a.kind() == b.kind() && can_be_joined(a)) {
    if (!a.is_markup() && !b.is_markup()) return a.followed_by(b);
    return escaped(a).followed_by(escaped(b)).with(Flavor::markup);
  }
  if (op == Operator::multiply && can_be_joined(a)) return repeated(a, b.as_integer());
  if (op == Operator::multiply && can_be_joined(b)) return repeated(b, a.as_integer());
  if (op == Operator::modulo && a.is(Kind::string)) return format_with_percents(a, b);
  a.require_defined();
  b.require_defined();
  static constexpr std::string_view symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
  refuse("'{}' cannot take {} and {}", symbols[static_cast<int>(op)], a.description(),
         b.description());
}

Value with_sign(const Value& number, int sign) {
  if (number.is_integral()) return Value::integer(checked_product(number.as_integer(), sign));
  return Value::real(number.as_real() * sign);
}

}  // namespace weft::models::jinja
