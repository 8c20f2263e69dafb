#include <weft/tile/math.h>

#include "tile/emitter.h"

namespace weft::tile {
namespace {

Value unary(Opcode opcode, const Arg& x) { return Site(x.location)->elementwise(opcode, {x}); }

Value binary(Opcode opcode, const Arg& a, const Arg& b) {
  return Site(a.location)->elementwise(opcode, {a, b});
}

/// exp(-|x|), which cannot overflow. Unlike `abs`, it takes one side at 0, so the functions that
/// are built on it have the right derivatives there.
Value decay(const Value& x) { return exp(where(x < 0, x, -x)); }

}  // namespace

Value cast(Arg x, DType dtype) { return Site(x.location)->cast(x, dtype); }

Value bit_cast(Arg x, DType dtype) {
  const Site site(x.location);
  if (size_of(x.dtype()) != size_of(dtype)) {
    site->misuse(ErrorKind::dtype, "{} and {} differ in size", x.dtype(), dtype);
  }
  if (x.dtype() == dtype) return x;
  return site->append({Opcode::bit_cast, dtype, {site->id_of(x)}, {}, x.shape()});
}

Value operator-(Arg x) { return unary(Opcode::neg, x); }
Value operator~(Arg x) { return unary(Opcode::bit_not, x); }
Value abs(Arg x) { return unary(Opcode::abs, x); }
Value floor(Arg x) { return unary(Opcode::floor, x); }
Value ceil(Arg x) { return unary(Opcode::ceil, x); }
Value round(Arg x) { return unary(Opcode::round, x); }
Value trunc(Arg x) { return unary(Opcode::trunc, x); }
Value sqrt(Arg x) { return unary(Opcode::sqrt, x); }
Value exp(Arg x) { return unary(Opcode::exp, x); }
Value expm1(Arg x) { return unary(Opcode::expm1, x); }
Value log(Arg x) { return unary(Opcode::log, x); }
Value log2(Arg x) { return unary(Opcode::log2, x); }
Value log1p(Arg x) { return unary(Opcode::log1p, x); }
Value sin(Arg x) { return unary(Opcode::sin, x); }
Value cos(Arg x) { return unary(Opcode::cos, x); }
Value tanh(Arg x) { return unary(Opcode::tanh, x); }
Value erf(Arg x) { return unary(Opcode::erf, x); }

Value operator+(Arg a, Arg b) { return binary(Opcode::add, a, b); }
Value operator-(Arg a, Arg b) { return binary(Opcode::sub, a, b); }
Value operator*(Arg a, Arg b) { return binary(Opcode::mul, a, b); }
Value operator/(Arg a, Arg b) { return binary(Opcode::div, a, b); }
Value operator%(Arg a, Arg b) { return binary(Opcode::rem, a, b); }
Value operator&(Arg a, Arg b) { return binary(Opcode::bit_and, a, b); }
Value operator|(Arg a, Arg b) { return binary(Opcode::bit_or, a, b); }
Value operator^(Arg a, Arg b) { return binary(Opcode::bit_xor, a, b); }
Value operator==(Arg a, Arg b) { return binary(Opcode::eq, a, b); }
Value operator!=(Arg a, Arg b) { return binary(Opcode::ne, a, b); }
Value operator<(Arg a, Arg b) { return binary(Opcode::lt, a, b); }
Value operator<=(Arg a, Arg b) { return binary(Opcode::le, a, b); }
Value operator>(Arg a, Arg b) { return binary(Opcode::lt, b, a); }
Value operator>=(Arg a, Arg b) { return binary(Opcode::le, b, a); }
Value operator<<(Arg x, Arg count) { return binary(Opcode::shift_left, x, count); }
Value operator>>(Arg x, Arg count) { return binary(Opcode::shift_right, x, count); }
Value pow(Arg base, Arg exponent) { return binary(Opcode::pow, base, exponent); }
Value atan2(Arg y, Arg x) { return binary(Opcode::atan2, y, x); }
Value minimum(Arg a, Arg b) { return binary(Opcode::min, a, b); }
Value maximum(Arg a, Arg b) { return binary(Opcode::max, a, b); }

Value where(Arg condition, Arg a, Arg b) {
  return Site(condition.location)->elementwise(Opcode::select, {condition, a, b});
}

Value square(Arg x) { return x * x; }
Value isnan(Arg x) {
  return x != x;
}  // NOLINT(misc-redundant-expression): only NaN differs from itself

Value sign(Arg x) {
  const Site site(x.location);
  const auto number = [&](int value) { return cast(value, x.dtype()); };
  return where(x < 0, number(-1), where(x > 0, number(1), number(0)));
}

Value clamp(Arg x, Arg low, Arg high) {
  const Site site(x.location);
  return minimum(maximum(x, low), high);
}

Value rsqrt(Arg x) {
  const Site site(x.location);
  return 1 / sqrt(x);
}

Value sigmoid(Arg x) {
  const Site site(x.location);
  return where(x < 0, decay(x), 1) / (1 + decay(x));
}

Value softplus(Arg x) {
  const Site site(x.location);
  return where(x < 0, 0, x) + log1p(decay(x));
}

}  // namespace weft::tile
