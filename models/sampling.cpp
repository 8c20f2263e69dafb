// The whole vocabulary is only ever scanned, and never sorted: a sort of 260,000 logits would take
// longer than a small model takes for a token.

#include "sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models {
namespace {

struct WeightedChoice {
  float weight;
  std::int64_t index;
};

/// A total order, so that ties do not depend on the standard library.
constexpr auto is_likelier = [](const WeightedChoice& a, const WeightedChoice& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.index < b.index;
};

/// Keeps the fewest of the likeliest choices whose weights reach `mass`, in linear time.
void keep_nucleus(std::vector<WeightedChoice>& choices, double mass) {
  std::vector<WeightedChoice> ranked = choices;
  // The last choice to keep is in [first, last), which each round halves.
  auto first = ranked.begin();
  for (auto last = ranked.end(); last - first > 1;) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, is_likelier);
    double upper_half = 0;
    for (auto each = first; each != middle; ++each) upper_half += each->weight;
    if (upper_half >= mass) {
      last = middle;
    } else {
      mass -= upper_half;
      first = middle;
    }
  }
  std::erase_if(choices, [&](const WeightedChoice& each) { return is_likelier(*first, each); });
}

/// Applies `top_p` and `min_p` to f32 weights whose largest is 1, and gives the index of one.
std::int64_t draw_by_weight(const Tensor& weights, const SamplingOptions& options) {
  const auto draw = [&](const Tensor& some) {
    return multinomial(some, 1, {.replacement = true, .generator = options.generator})
        .item<std::int64_t>();
  };
  if (options.top_p == 1 && options.min_p == 0) return draw(weights);

  // Weights below this share of the mean have less than 1 - top_p of the total between them.
  const std::int64_t count = weights.numel();
  const double total = sum(weights).item();
  const double negligible = (1 - options.top_p) * total / static_cast<double>(count);
  const auto least = static_cast<float>(std::clamp(negligible, options.min_p, 1.0));
  const auto* all = static_cast<const float*>(weights.const_data_ptr());
  std::vector<WeightedChoice> choices;
  for (std::int64_t index = 0; index < count; ++index) {
    if (all[index] >= least) choices.push_back({all[index], index});
  }
  if (options.top_p < 1) keep_nucleus(choices, options.top_p * total);

  std::vector<float> kept(choices.size());
  std::ranges::transform(choices, kept.begin(), &WeightedChoice::weight);
  return choices[draw(tensor(kept))].index;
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
