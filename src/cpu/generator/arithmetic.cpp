#include "core/dtypes.h"
#include "cpu/generator/traced.h"
#include "cpu/generator/values.h"
#include "cpu/interpreter/instruction_loops.h"

namespace weft::cpu::generator {
namespace {

using hn::Truths;
using hn::Vector;
using tile::Opcode;

template <class T, Opcode... Codes>
NodeId float_among(Opcode opcode, Vector<T> a, Vector<T> b) {
  NodeId result = no_node;
  ((result = opcode == Codes ? float_result<Codes>(hn::Tag<T>(), a, b).id : result), ...);
  return result;
}

template <class T>
bool is_never_positive(Vector<T> x) {
  const NodeId zero = hn::Zero(hn::Tag<T>()).id;
  const Node& node = Builder::current()[x.id];
  return node.op == Op::float_min && node.in[0] == zero;
}

template <std::floating_point T>
NodeId arithmetic(Opcode opcode, Vector<T> a, Vector<T> b) {
  const hn::Tag<T> d;
  // Two shortcuts that give the formulas' very bits.
  if (opcode == Opcode::exp && Builder::current().machine().mask_registers > 0) {
    const auto [n, shifted_n, fraction] = split_exponential(d, within_range_of_exp(d, a));
    return hn::node<Vector, T>(Op::float_scale, hn::Add(fraction, splat(d, 1)).id, n.id).id;
  }
  if (opcode == Opcode::expm1 && is_never_positive(a)) {
    return hn::CopySign(expm1_moderate(d, at_least(a, splat(d, -40))), a).id;
  }
  return float_among<T, Opcode::neg, Opcode::abs, Opcode::floor, Opcode::ceil, Opcode::round,
                     Opcode::trunc, Opcode::sqrt, Opcode::exp, Opcode::expm1, Opcode::log,
                     Opcode::log2, Opcode::log1p, Opcode::sin, Opcode::cos, Opcode::tanh,
                     Opcode::erf, Opcode::add, Opcode::sub, Opcode::mul, Opcode::div, Opcode::rem,
                     Opcode::pow, Opcode::atan2, Opcode::min, Opcode::max>(opcode, a, b);
}

template <class T>
Vector<T> wrapping_product(Vector<T> a, Vector<T> b) {
  const auto multiply = [](auto x, auto y) { return hn::node<Vector, T>(Op::int_mul, x.id, y.id); };
  if constexpr (sizeof(T) == 4) return multiply(a, b);
  const auto high = [](Vector<T> x) { return hn::ShiftRight<32>(Vector<std::uint64_t>{x.id}); };
  return hn::Add(multiply(a, b),
                 hn::ShiftLeft<32>(hn::Add(multiply(high(a), b), multiply(a, high(b)))));
}

// x86 cannot divide vectors of integers. The quotient of two doubles that are whole numbers below
// 2^53 truncates to the right one, since its rounding error is less than 1 / divisor.

Vector<std::int32_t> divide(Opcode opcode, Vector<std::int32_t> a, Vector<std::int32_t> b) {
  const hn::Tag<std::int32_t> d;
  const auto quotient_of = [](auto x, auto y) {
    const auto exact = hn::Div(hn::node<Vector, double>(Op::i32_to_f64, x.id),
                               hn::node<Vector, double>(Op::i32_to_f64, y.id));
    return hn::node<Vector, std::int32_t>(Op::f64_to_i32, exact.id);
  };
  const auto quotient =
      hn::Combine(d, quotient_of(hn::UpperHalf(d, a), hn::UpperHalf(d, b)), quotient_of(a, b));
  return hn::IfThenZeroElse(
      hn::Eq(b, hn::Zero(d)),
      opcode == Opcode::div ? quotient : hn::Sub(a, wrapping_product(quotient, b)));
}

Vector<std::int64_t> divide(Opcode opcode, Vector<std::int64_t> a, Vector<std::int64_t> b) {
  using T = std::int64_t;
  const hn::Tag<T> d;
  const hn::Tag<double> floats;
  const auto shift = splat(floats, rounding_shift<hn::Tag<double>>);
  const auto shifted = [&](Vector<T> x) { return hn::Add(x, hn::BitCast(d, shift)); };
  const auto x = hn::Sub(hn::BitCast(floats, shifted(a)), shift);
  const auto y = hn::Sub(hn::BitCast(floats, shifted(b)), shift);
  const auto quotient = hn::Trunc(hn::Div(x, y));
  const auto result = opcode == Opcode::div ? quotient : hn::NegMulAdd(quotient, y, x);
  const auto usual = hn::Sub(hn::BitCast(d, hn::Add(result, shift)), hn::BitCast(d, shift));

  const auto limit = hn::Set(d, T{1} << 51);
  const Vector<std::uint64_t> both = {hn::Or(hn::Add(a, limit), hn::Add(b, limit)).id};
  const auto is_large = hn::Gt(hn::BitCast(d, hn::ShiftRight<52>(both)), hn::Zero(d));
  constexpr auto exact_quotient = [](T n, T m) {
    return m == 0 || m == -1 ? static_cast<T>(-static_cast<std::uint64_t>(n)) : n / m;
  };
  constexpr auto exact_remainder = [](T n, T m) { return m == 0 || m == -1 ? 0 : n % m; };
  return hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)),
                            opcode == Opcode::div
                                ? each_lane_where(d, is_large, usual, a, b, exact_quotient)
                                : each_lane_where(d, is_large, usual, a, b, exact_remainder));
}

template <std::integral T>
NodeId arithmetic(Opcode opcode, Vector<T> a, Vector<T> b) {
  const hn::Tag<T> d;
  const auto zero = hn::Zero(d);
  const auto shifted = [&](Op op, Vector<T> x) {
    return hn::node<Vector, T>(op, x.id, hn::And(b, hn::Set(d, 8 * sizeof(T) - 1)).id);
  };
  // clang-format off
  switch (opcode) {
    case Opcode::neg: return hn::Sub(zero, a).id;
    case Opcode::abs: return hn::IfThenElse(hn::Lt(a, zero), hn::Sub(zero, a), a).id;
    case Opcode::bit_not: return hn::Not(a).id;
    case Opcode::add: return hn::Add(a, b).id;
    case Opcode::sub: return hn::Sub(a, b).id;
    case Opcode::mul: return wrapping_product(a, b).id;
    case Opcode::div: case Opcode::rem: return divide(opcode, a, b).id;
    case Opcode::pow: return each_lane(d, a, b, [](T x, T y) { return integer_power(x, y); }).id;
    case Opcode::min: return smaller(a, b).id;
    case Opcode::max: return larger(a, b).id;
    case Opcode::bit_and: return hn::And(a, b).id;
    case Opcode::bit_or: return hn::Or(a, b).id;
    case Opcode::bit_xor: return hn::Xor(a, b).id;
    case Opcode::shift_left: return shifted(Op::shift_left, a).id;
    default: {
      // A negative number is shifted as its complement, so that ones come in.
      const auto sign = hn::IfThenElseZero(hn::Lt(a, zero), hn::Set(d, -1));
      return hn::Xor(shifted(Op::shift_right, hn::Xor(a, sign)), sign).id;
    }
  }
  // clang-format on
}

template <class T>
NodeId typed_part(Opcode opcode, std::span<const Value> operands, int part) {
  const Vector<T> a = {operands[operands.size() / 3].parts[part]};
  const Vector<T> b = {operands.back().parts[part]};
  // clang-format off
  switch (opcode) {
    case Opcode::eq: return hn::Eq(a, b).id;
    case Opcode::ne: return hn::Ne(a, b).id;
    case Opcode::lt: return hn::Lt(a, b).id;
    case Opcode::le: return hn::Le(a, b).id;
    case Opcode::select:
      return hn::IfThenElse({mask_for(operands[0].parts[0], dtype_of<T>, part)}, a, b).id;
    default: return arithmetic(opcode, a, b);
  }
  // clang-format on
}

NodeId logic(Opcode opcode, std::span<const Value> operands) {
  const Truths<float> a = {operands[0].parts[0]};
  const Truths<float> b = {operands.back().parts[0]};
  if (opcode == Opcode::bit_not) return hn::Not(a).id;
  if (opcode == Opcode::bit_and) return hn::And(a, b).id;
  if (opcode == Opcode::bit_or) return hn::Or(a, b).id;
  if (opcode == Opcode::bit_xor) return hn::Xor(a, b).id;
  return hn::Or(hn::And(a, Truths<float>{operands[1].parts[0]}), hn::AndNot(a, b)).id;
}

NodeId part_of(Opcode opcode, std::span<const Value> operands, int part) {
  // clang-format off
  switch (operands.back().type) {
    case DType::f32: return typed_part<float>(opcode, operands, part);
    case DType::f64: return typed_part<double>(opcode, operands, part);
    case DType::i32: return typed_part<std::int32_t>(opcode, operands, part);
    case DType::i64: return typed_part<std::int64_t>(opcode, operands, part);
    default: return logic(opcode, operands);
  }
  // clang-format on
}

}  // namespace

Value constant_value(DType type, Scalar number) {
  std::uint64_t bits = 0;
  store_scalar(number, type, &bits);
  Builder& builder = Builder::current();
  const NodeId id = type == DType::boolean ? builder.constant(bits != 0 ? ~0U : 0, 4, true)
                                           : builder.constant(bits, size_of(type));
  return {type, {id, id}};
}

Value compute(Opcode opcode, std::span<const Value> operands) {
  Value result = {operands.back().type};
  for (int part = 0; part < result.part_count(); ++part) {
    result.parts[part] = part_of(opcode, operands, part);
  }
  if (!is_comparison(opcode)) return result;
  const auto [lower, upper] = result.parts;
  return {DType::boolean, {result.part_count() == 2 ? joined_masks(lower, upper) : lower, no_node}};
}

Value bounded(Opcode opcode, const Value& x, const Value& bound) {
  Value result = {x.type};
  for (int part = 0; part < x.part_count(); ++part) {
    result.parts[part] =
        Builder::current().add({opcode == Opcode::min ? Op::float_min : Op::float_max,
                                size_of(x.type),
                                {bound.parts[part], x.parts[part], no_node}});
  }
  return result;
}

Value quotient_by_reciprocal(const Value& x, const Value& divisor) {
  const Vector<float> a = {x.parts[0]};
  const Vector<float> b = {divisor.parts[0]};
  const auto reciprocal = hn::Div(splat(hn::Tag<float>(), 1), b);
  const auto guess = hn::Mul(a, reciprocal);
  return {DType::f32, {hn::MulAdd(hn::NegMulAdd(guess, b, a), reciprocal, guess).id, no_node}};
}

// The reciprocal, the quotient and the remainder must not underflow.
Value least_exact_dividend(const Value& divisor) {
  const hn::Tag<float> d;
  const auto size = hn::Abs(Vector<float>{divisor.parts[0]});
  const auto least = hn::Mul(at_least(size, splat(d, 1)), splat(d, 0x1p-100));
  const auto bound = hn::IfThenElse(hn::Lt(size, splat(d, 0x1p100)), least, hn::Inf(d));
  return {DType::f32, {bound.id, no_node}};
}

Value across_lanes(Opcode combiner, const Value& x) {
  Builder& builder = Builder::current();
  const auto combined = [&](NodeId a, NodeId b) {
    return part_of(combiner, std::array{Value{x.type, {a}}, Value{x.type, {b}}}, 0);
  };
  const auto permuted = [&](NodeId vector, const auto& source_of) {
    std::array<std::uint32_t, 16> sources;
    for (std::uint32_t lane = 0; lane < sources.size(); ++lane) sources[lane] = source_of(lane);
    return builder.add({Op::permute, 4, {vector, builder.table(sources), no_node}});
  };
  NodeId total = x.part_count() == 2 ? combined(x.parts[0], x.parts[1]) : x.parts[0];
  for (int distance = builder.machine().lanes / 2; distance >= x.part_count(); distance /= 2) {
    total = combined(total, permuted(total, [=](std::uint32_t lane) { return lane ^ distance; }));
  }
  // Which of 0 and -0 is the larger depends on their order, and so would differ between lanes.
  if (combiner != Opcode::add) {
    total = permuted(total, [&](std::uint32_t lane) { return lane % x.part_count(); });
  }
  return {x.type, {total, total}};
}

}  // namespace weft::cpu::generator
