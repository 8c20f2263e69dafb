// The whole vocabulary is only ever scanned, and never sorted: a sort of 260,000 logits would take
// longer than a small model takes for a token.

#include "sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

/// Weights from 0 to 1, as if they were sorted from the largest down. They are only summed into
/// buckets by their leading bits, and a bucket is sorted when a search ends in it.
class RankedWeights {
 public:
  /// Those below `least` are left out, and so is 0. One must remain.
  RankedWeights(std::span<const float> weights, double least)
      : weights_(weights),
        least_(std::max(static_cast<float>(least), std::numeric_limits<float>::min())) {
    for (const float weight : weights) {
      if (weight >= least_) buckets_[bucket_of(weight)] += weight;
    }
  }

  struct Place {
    std::int64_t index;
    double mass;  ///< Of this weight and all before it.
  };

  /// The first weight with which the running sum reaches `mass`, or else the last. Equal weights
  /// are in the order of their indices.
  Place reaching(double mass) const {
    std::size_t bucket = 0;
    double before = 0;
    double through = 0;
    for (std::size_t each = buckets_.size(); each-- > 0 && (through == 0 || through < mass);) {
      if (buckets_[each] == 0) continue;
      bucket = each;
      before = std::exchange(through, through + buckets_[each]);
    }
    std::vector<std::pair<float, std::int64_t>> members;  // Negated, for the order.
    for (std::int64_t index = 0; index < std::ssize(weights_); ++index) {
      const float weight = weights_[index];
      if (bucket_of(weight) == bucket && weight >= least_) members.emplace_back(-weight, index);
    }
    std::ranges::sort(members);
    Place place = {0, before};
    for (const auto& [negated, index] : members) {
      place = {index, place.mass - negated};
      if (place.mass >= mass) break;
    }
    return place;
  }

  double total() const { return std::accumulate(buckets_.begin(), buckets_.end(), 0.0); }

 private:
  /// The exponent and six bits of the mantissa, which order positive floats as their values do.
  static std::size_t bucket_of(float weight) { return std::bit_cast<std::uint32_t>(weight) >> 17; }

  std::span<const float> weights_;
  float least_;
  std::vector<double> buckets_ = std::vector<double>(bucket_of(1) + 1);
};

/// Applies `top_p` and `min_p` to f32 weights whose largest is 1, and gives the index of one.
std::int64_t draw_by_weight(const Tensor& weights, const SamplingOptions& options) {
  const RankedWeights ranked({static_cast<const float*>(weights.const_data_ptr()),
                              static_cast<std::size_t>(weights.numel())},
                             options.min_p);
  const double kept = options.top_p < 1 ? ranked.reaching(options.top_p * sum(weights).item()).mass
                                        : ranked.total();
  const Tensor share = rand({}, {.dtype = DType::f64, .generator = options.generator});
  return ranked.reaching(share.item() * kept).index;
}

void require_usable_logit(double highest, DType dtype) {
  if (std::isfinite(highest)) return;
  fail(ErrorKind::arithmetic, "{}{}",
       highest < 0 ? "every token is masked: all logits are -inf"
                   : fmt::format("the highest logit is {}", std::abs(highest)),
       dtype == DType::f16 ? "; f16 may have overflowed, so try bf16 or f32" : "");
}

}  // namespace

void check_sampling(const SamplingOptions& options) {
  if (!(options.temperature >= 0) || std::isinf(options.temperature)) {
    fail(ErrorKind::argument, "the temperature must be 0 or more, and finite, but is {}",
         options.temperature);
  }
  if (options.top_k < 0)
    fail(ErrorKind::argument, "top_k must be 0 or more, but is {}", options.top_k);
  if (!(options.top_p >= 0 && options.top_p <= 1))
    fail(ErrorKind::argument, "top_p must be from 0 to 1, but is {}", options.top_p);
  if (!(options.min_p >= 0 && options.min_p <= 1))
    fail(ErrorKind::argument, "min_p must be from 0 to 1, but is {}", options.min_p);
}

std::int64_t sample(const Tensor& logits, const SamplingOptions& options) {
  check_sampling(options);
  if (logits.dim() != 1 || logits.numel() == 0 || !is_floating_point(logits.dtype())) {
    fail(ErrorKind::shape, "expected a vector of logits, got {}", to_string(logits.spec()));
  }
  const DType wide = logits.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Tensor host = logits.detach().to(Device()).to(wide);
  const double highest = amax(host).item();
  require_usable_logit(highest, logits.dtype());
  if (options.temperature == 0) return argmax(host).item<std::int64_t>();

  // A scale of 0 or of infinity would make NaN of a masked or of the highest logit.
  using Limits = std::numeric_limits<float>;
  const double scale = std::clamp<double>(1 / options.temperature, Limits::min(), Limits::max());
  const auto weights_of = [&](const Tensor& some) {
    return exp((some - highest) * scale).to(DType::f32).contiguous();
  };
  if (options.top_k == 0 || options.top_k >= host.numel())
    return draw_by_weight(weights_of(host), options);
  const auto [values, indices] = topk(host, options.top_k);
  return indices.select(0, draw_by_weight(weights_of(values), options)).item<std::int64_t>();
}

}  // namespace weft::models
