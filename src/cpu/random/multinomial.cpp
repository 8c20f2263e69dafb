#include "cpu/random/multinomial.h"

#include <algorithm>
#include <cmath>
#include <span>

#include <weft/threads.h>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

using Weights = std::span<const double>;

/// Fails unless all weights are valid, and at least `needed` are positive. Gives the largest.
double check_weights(Weights weights, std::size_t needed) {
  double largest = 0;
  std::size_t positive = 0;
  for (const double weight : weights) {
    if (weight < 0 || !std::isfinite(weight)) {
      fail(ErrorKind::argument, "weights must be finite and not negative, got {}", weight);
    }
    largest = std::max(largest, weight);
    positive += weight > 0 ? 1 : 0;
  }
  if (positive == 0) fail(ErrorKind::argument, "all weights of a row are zero");
  if (positive < needed) {
    fail(ErrorKind::argument, "cannot draw {} samples from {} positive weights without replacement",
         needed, positive);
  }
  return largest;
}

void draw_with_replacement(std::span<std::int64_t> samples, Weights weights,
                           const double* uniforms) {
  // Dividing by the largest weight keeps the total finite and normal.
  const double largest = check_weights(weights, 1);
  const Scratch<double> sums(std::ssize(weights));
  double* end = sums.data();
  double total = 0;
  for (const double weight : weights) *end++ = total += weight / largest;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i] = std::upper_bound(sums.data(), end, uniforms[i] * total) - sums.data();
  }
}

/// The exponential race, which is equivalent to Gumbel top-k: each index draws an exponential
/// waiting time whose rate is its weight, and the earliest are the samples.
void draw_without_replacement(std::span<std::int64_t> samples, Weights weights,
                              const double* uniforms) {
  struct Arrival {
    double log_time;
    std::int64_t index;
  };
  check_weights(weights, samples.size());
  const Scratch<Arrival> arrivals(std::ssize(weights));
  Arrival* end = arrivals.data();
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) *end++ = {std::log(-std::log1p(-uniforms[i])) - std::log(weights[i]), i};
  }
  std::partial_sort(arrivals.data(), arrivals.data() + samples.size(), end,
                    [](const Arrival& a, const Arrival& b) { return a.log_time < b.log_time; });
  for (std::int64_t i = 0; i < std::ssize(samples); ++i) samples[i] = arrivals[i].index;
}

}  // namespace

void multinomial(const Tensor& samples, const Tensor& weights, const Tensor& uniforms,
                 bool replacement) {
  const auto draw = replacement ? draw_with_replacement : draw_without_replacement;
  const std::int64_t count = samples.size(-1);
  const std::int64_t choices = weights.size(-1);
  const auto draw_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      draw({elements_of<std::int64_t>(samples) + row * count, static_cast<std::size_t>(count)},
           {weights.data<const double>() + row * choices, static_cast<std::size_t>(choices)},
           uniforms.data<const double>() + row * uniforms.size(-1));
    }
  };
  parallel_for(samples.numel() / count, grain_for(count + choices), draw_rows);
}

}  // namespace weft::cpu
