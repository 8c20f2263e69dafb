// The CPU computes a real sequence in f64, which many GPUs lack. f32 would not do: it misses zero
// in arange(-1, 1, 0.1). So unless the result is itself f64, the values are computed in 64-bit
// fixed point, and rounded where f64 arithmetic would round them. That resolves about 2^-60 of the
// larger end.

#include "ops/portable/sequence.h"

#include <algorithm>
#include <cmath>

#include "core/immortal.h"
#include "ops/portable/parts/elementwise_launch.h"
#include "ops/portable/parts/kernel_body.h"

namespace weft::portable {
namespace {

using tile::Out;
using tile::Value;
using Real = tile::Scalar<float>;

/// The magnitude of both ends in fixed point, which leaves room for their difference.
constexpr int fixed_point_bits = 61;

/// Each element's distance from the nearer end of the sequence.
struct DistanceFromEnd {
  DistanceFromEnd(const ElementBlock& block, const Out& out)
      : is_early(2 * block.positions() < out.size(0)),
        steps(where(is_early, block.positions(), block.positions() - (out.size(0) - 1))) {}

  Value is_early;
  Value steps;  ///< Negative in the second half.
};

/// Keeps the 53 leading bits of an i64, as an f64 would, with ties going to even.
Value round_as_f64(const Value& x) {
  const Value excess = cast(abs(x) >> 53, DType::f32);
  const Value dropped = cast(maximum((bit_cast(excess, DType::i32) >> 23) - 126, 0), DType::i64);
  const Value mask = (1 << dropped) - 1;
  return (x + ((mask + ((x >> dropped) & 1)) >> 1)) & ~mask;
}

/// In units of the fixed point's last place, the step is `whole` + `fraction`.
Value fixed_point_values(const DistanceFromEnd& position, const Value& first, const Value& last,
                         const Value& whole, const Value& fraction) {
  const Value carried = cast(round(cast(position.steps, DType::f32) * fraction), DType::i64);
  const Value distance = round_as_f64(position.steps * whole + carried);
  return round_as_f64(where(position.is_early, first, last) + distance);
}

void sequence_in_fixed_point(const Tensor& out, double first, double step, double last) {
  static const Immortal<tile::Kernel> kernel(
      "sequence", [](Out y, Integer from, Integer to, Integer whole, Real fraction,
                     Real root_of_unit, Real real_from, Real real_to) {
        const ElementBlock block(y);
        const DistanceFromEnd position(block, y);
        const Value units = fixed_point_values(position, from, to, whole, fraction);
        // The ends must be exact, and the smaller may underflow in a fixed point that is scaled for
        // the larger.
        block.write(y, where(position.steps == 0, where(position.is_early, real_from, real_to),
                             cast(units, DType::f32) * root_of_unit * root_of_unit));
      });

  int exponent = 0;
  std::frexp(std::max(std::abs(first), std::abs(last)), &exponent);
  // A unit may be outside the range of f32, so it is applied as two equal factors.
  exponent -= fixed_point_bits;
  exponent += exponent & 1;
  const auto in_units = [&](double value) { return std::ldexp(value, -exponent); };
  const std::int64_t from = std::llround(in_units(first));
  const std::int64_t to = std::llround(in_units(last));
  const double stride = out.numel() > 2 ? in_units(step) : 0;
  const std::int64_t whole = std::llround(stride);
  const double fraction = stride - std::round(stride);

  const double root_of_unit = std::ldexp(1.0, std::clamp(exponent / 2, -126, 127));
  kernel->launch(ElementwiseLaunch({out}).grid, out, from, to, whole, fraction, root_of_unit, first,
                 last);
}

template <class T>
void sequence_in_type(const Tensor& out, T first, T step, T last) {
  using Parameter = tile::Scalar<T>;
  static const Immortal<tile::Kernel> kernel(
      "sequence", [](Out y, Parameter from, Parameter by, Parameter to) {
        const ElementBlock block(y);
        const DistanceFromEnd position(block, y);
        block.write(y, where(position.is_early, from, to) + cast(position.steps, dtype_of<T>) * by);
      });
  kernel->launch(ElementwiseLaunch({out}).grid, out, first, step, last);
}

}  // namespace

void sequence(const Tensor& out, Scalar first, Scalar step, Scalar last) {
  if (out.numel() == 0) return;
  if (step.dtype() != DType::f64) {
    return sequence_in_type(out, first.to_integer(), step.to_integer(), last.to_integer());
  }
  const double from = first.to_double();
  const double by = step.to_double();
  const double to = last.to_double();
  if (out.dtype() == DType::f64) {
    sequence_in_type(out, from, by, to);
  } else if (std::isfinite(from) && std::isfinite(by) && std::isfinite(to)) {
    sequence_in_fixed_point(out, from, by, to);
  } else {
    sequence_in_type(out, static_cast<float>(from), static_cast<float>(by), static_cast<float>(to));
  }
}

}  // namespace weft::portable
