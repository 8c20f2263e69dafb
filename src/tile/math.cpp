#include <weft/tile/math.h>

#include "tile/emitter.h"

namespace weft::tile {
namespace {

Value emit_unary(Opcode opcode, const Arg& x) { return Site(x.location)->elementwise(opcode, {x}); }

Value emit_binary(Opcode opcode, const Arg& a, const Arg& b) {
  return Site(a.location)->elementwise(opcode, {a, b});
}

/// exp(-|x|), which cannot overflow. It avoids `abs`, whose derivative at 0 is 0, so that sigmoid
/// and softplus have the right derivatives there.
Value exp_of_negative_abs(const Value& x) { return exp(where(x < 0, x, -x)); }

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

Value operator-(Arg x) { return emit_unary(Opcode::neg, x); }
Value operator~(Arg x) { return emit_unary(Opcode::bit_not, x); }
Value abs(Arg x) { return emit_unary(Opcode::abs, x); }
Value floor(Arg x) { return emit_unary(Opcode::floor, x); }
Value ceil(Arg x) { return emit_unary(Opcode::ceil, x); }
Value round(Arg x) { return emit_unary(Opcode::round, x); }
Value trunc(Arg x) { return emit_unary(Opcode::trunc, x); }
Value sqrt(Arg x) { return emit_unary(Opcode::sqrt, x); }
Value exp(Arg x) { return emit_unary(Opcode::exp, x); }
Value expm1(Arg x) { return emit_unary(Opcode::expm1, x); }
Value log(Arg x) { return emit_unary(Opcode::log, x); }
Value log2(Arg x) { return emit_unary(Opcode::log2, x); }
Value log1p(Arg x) { return emit_unary(Opcode::log1p, x); }
Value sin(Arg x) { return emit_unary(Opcode::sin, x); }
Value cos(Arg x) { return emit_unary(Opcode::cos, x); }
Value tanh(Arg x) { return emit_unary(Opcode::tanh, x); }
Value erf(Arg x) { return emit_unary(Opcode::erf, x); }

Value operator+(Arg a, Arg b) { return emit_binary(Opcode::add, a, b); }
Value operator-(Arg a, Arg b) { return emit_binary(Opcode::sub, a, b); }
Value operator*(Arg a, Arg b) { return emit_binary(Opcode::mul, a, b); }
Value operator/(Arg a, Arg b) { return emit_binary(Opcode::div, a, b); }
Value operator%(Arg a, Arg b) { return emit_binary(Opcode::rem, a, b); }
Value operator&(Arg a, Arg b) { return emit_binary(Opcode::bit_and, a, b); }
Value operator|(Arg a, Arg b) { return emit_binary(Opcode::bit_or, a, b); }
Value operator^(Arg a, Arg b) { return emit_binary(Opcode::bit_xor, a, b); }
Value operator==(Arg a, Arg b) { return emit_binary(Opcode::eq, a, b); }
Value operator!=(Arg a, Arg b) { return emit_binary(Opcode::ne, a, b); }
Value operator<(Arg a, Arg b) { return emit_binary(Opcode::lt, a, b); }
Value operator<=(Arg a, Arg b) { return emit_binary(Opcode::le, a, b); }
Value operator>(Arg a, Arg b) { return emit_binary(Opcode::lt, b, a); }
Value operator>=(Arg a, Arg b) { return emit_binary(Opcode::le, b, a); }
Value operator<<(Arg x, Arg count) { return emit_binary(Opcode::shift_left, x, count); }
Value operator>>(Arg x, Arg count) { return emit_binary(Opcode::shift_right, x, count); }
Value pow(Arg base, Arg exponent) { return emit_binary(Opcode::pow, base, exponent); }
Value atan2(Arg y, Arg x) { return emit_binary(Opcode::atan2, y, x); }
Value minimum(Arg a, Arg b) { return emit_binary(Opcode::min, a, b); }
Value maximum(Arg a, Arg b) { return emit_binary(Opcode::max, a, b); }

Value where(Arg condition, Arg a, Arg b) {
  return Site(condition.location)->elementwise(Opcode::select, {condition, a, b});
}

Value square(Arg x) { return x * x; }
// NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
Value isnan(Arg x) { return x != x; }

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
  return where(x < 0, exp_of_negative_abs(x), 1) / (1 + exp_of_negative_abs(x));
}

Value softplus(Arg x) {
  const Site site(x.location);
  return where(x < 0, 0, x) + log1p(exp_of_negative_abs(x));
}

}  // namespace weft::tile
