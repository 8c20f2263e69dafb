// The algorithms are those of the CPU, so a seed gives the same samples, except where rounding
// decides between two indices.

#include "ops/portable/multinomial.h"

#include <bit>
#include <cmath>
#include <limits>

#include <weft/ops/elementwise.h>
#include <weft/ops/reduction.h>
#include <weft/ops/scan.h>
#include <weft/tile.h>

#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/kernel_body.h"
#include "ops/portable/parts/lanes.h"
#include "ops/portable/parts/unsigned_math.h"
#include "ops/portable/sort.h"
#include "ops/widened.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Out;
using tile::Value;
using tile::Values;

Value checked_weights(const In& weights, const Values& at) {
  const Value weight = weights.gather(at);
  tile::check((weight >= 0) & (weight < std::numeric_limits<double>::infinity()),
              "weights must be finite and not negative");
  return weight;
}

/// `measure` is zero for a row of zeros.
void check_some_weight(const Value& measure) {
  tile::check(measure != 0, "all weights of a row are zero");
}

/// Samples by a binary search in the cumulative sums. The weights are quantized to integers, whose
/// sums are exact. A parallel scan of floats could step up at a weight of zero through rounding,
/// and that index could then be drawn.
void draw_with_replacement(const Tensor& samples, const Tensor& weights, const Tensor& uniforms) {
  static const Immortal<tile::Kernel> quantize(
      "multinomial_shares", [](Out shares, In given, In maxima, Integer scale) {
        const Values at = given.unravel(lane_numbers());
        const Value weight = checked_weights(given, at);
        const Value largest = maxima.gather({at[0]}, 1);
        check_some_weight(largest);
        shares.scatter(at, cast(weight / largest * cast(scale, given.tile_dtype()), DType::i64));
      });
  static const Immortal<tile::Kernel> search(
      "multinomial_search", [](Out chosen, In sums, In fractions, Integer search_steps) {
        const Values at = chosen.unravel(lane_numbers());
        const Value total = sums.gather({at[0], sums.size(1) - 1});
        const Value target = multiply_high(fractions.gather(at) << (64 - uniform_digits), total);
        Value passed = tile::zeros({lanes_per_block}, DType::i64);
        tile::loop(0, search_steps, 1, {passed}, [&](Value i) {
          const Value guess = passed + (1 << (search_steps - 1 - i));
          const Value reached = sums.gather({at[0], guess - 1});
          passed = where((guess < sums.size(1)) & (reached <= target), guess, passed);
        });
        chosen.scatter(at, passed);
      });
  const auto digits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(weights.size(1))));
  const Tensor shares = allocate_tensor({DType::i64, weights.shape(), weights.device()});
  quantize->launch(lane_grid(weights.numel()), shares, weights, weft::amax(weights, 1),
                   std::int64_t{1} << (62 - digits));
  search->launch(lane_grid(samples.numel()), samples, weft::cumsum(shares, 1), uniforms, digits);
}

/// The exponential race: each index gets an exponentially distributed time whose rate is its
/// weight, and the earliest are the samples.
void draw_without_replacement(const Tensor& samples, const Tensor& weights,
                              const Tensor& uniforms) {
  static const Immortal<tile::Kernel> kernel(
      "multinomial_arrivals", [](Out log_times, In given, In fractions, In counts, Integer needed) {
        const Values at = given.unravel(lane_numbers());
        const Value weight = checked_weights(given, at);
        const Value count = counts.gather({at[0]}, needed);
        check_some_weight(count);
        tile::check((count == 0) | (count >= needed),
                    "cannot draw more samples than there are positive weights without replacement");
        const Value uniform =
            cast(fractions.gather(at), given.tile_dtype()) * std::ldexp(1, -uniform_digits);
        // NaN sorts last, even after the infinite time of a uniform number that rounded to 1.
        log_times.scatter(at, where(weight > 0, log(-log1p(-uniform)) - log(weight),
                                    std::numeric_limits<double>::quiet_NaN()));
      });
  const Tensor log_times = allocate_tensor({weights.dtype(), weights.shape(), weights.device()});
  kernel->launch(lane_grid(weights.numel()), log_times, weights, uniforms,
                 weft::sum(weights != 0, 1), samples.size(1));
  sort_indices(samples, log_times, false);
}

Tensor as_rows(const Tensor& x) { return x.view({-1, x.size(-1)}); }

}  // namespace

void multinomial(const Tensor& samples, const Tensor& weights, const Tensor& uniforms,
                 bool replacement) {
  if (samples.numel() == 0) return;
  const auto draw = replacement ? draw_with_replacement : draw_without_replacement;
  draw(as_rows(samples), as_rows(widened(weights)), as_rows(uniforms));
}

}  // namespace weft::portable
