#include "networks/transformer/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/rearrange.h>

#include <weft/models/loading.h>

namespace weft::models::transformer {
namespace {

/// How much of the factor applies to a pair, from 0 to 1.
double slowed_share(const RopeSettings& rope, std::int64_t pair) {
  if (!rope.yarn) return rope.is_dynamic ? 0 : 1;
  const auto features = static_cast<double>(rope.features);
  const auto pair_that_turns = [&](double turns) {
    const double wavelength = static_cast<double>(rope.original_length) / turns;
    return features * std::log(wavelength / (2 * std::numbers::pi)) / (2 * std::log(rope.base));
  };
  const double fast = pair_that_turns(rope.yarn->fast_turns);
  const double slow = pair_that_turns(rope.yarn->slow_turns);
  const double first = std::max(rope.yarn->rounds ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rope.yarn->rounds ? std::ceil(slow) : slow, features - 1);
  const double span = last == first ? 1e-3 : last - first;
  return std::clamp((static_cast<double>(pair) - first) / span, 0.0, 1.0);
}

Tensor scaled_frequencies(const RopeSettings& rope, const std::vector<float>& divisors) {
  std::vector<float> each(rope.features / 2);
  for (std::int64_t pair = 0; pair < std::ssize(each); ++pair) {
    const double frequency = rope.plain_frequency(pair) / (divisors.empty() ? 1 : divisors[pair]);
    each[pair] =
        static_cast<float>(std::lerp(frequency, frequency / rope.factor, slowed_share(rope, pair)));
  }
  return tensor(each);
}

}  // namespace

double RopeSettings::plain_frequency(std::int64_t pair) const {
  return std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(features));
}

std::int64_t RopeSettings::stretched_length() const {
  return static_cast<std::int64_t>(
      std::min<double>(static_cast<double>(original_length) * factor, max_rows));
}

double yarn_gain(double factor, double strength) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

Rope::Rope(RopeSettings settings, bool is_interleaved)
    : settings_(std::move(settings)),
      is_interleaved_(is_interleaved),
      frequencies_(scaled_frequencies(settings_, settings_.divisors)) {
  if (!settings_.long_divisors.empty())
    long_frequencies_ = scaled_frequencies(settings_, settings_.long_divisors);
  if (settings_.is_dynamic) {
    const double step = -2 / std::max(static_cast<double>(settings_.features) - 2, 1.0);
    dynamic_powers_ = arange(settings_.features / 2).to(DType::f32) * step;
  }
}

Tensors Rope::frequencies(const Tensor& text_lengths) const {
  if (!long_frequencies_.defined() && !dynamic_powers_.defined())
    return {frequencies_.to(text_lengths.device())};
  Tensors each;
  for (const Tensor& length : text_lengths.unbind()) each.push_back(frequencies_for(length));
  return each;
}

Tensor Rope::frequencies_for(const Tensor& text_length) const {
  const Device device = text_length.device();
  if (long_frequencies_.defined()) {
    return where(text_length > settings_.original_length, long_frequencies_.to(device),
                 frequencies_.to(device));
  }
  // As in transformers, keys that are in the cache already keep their angles.
  const auto original_length = static_cast<double>(settings_.original_length);
  const Tensor excess = maximum(text_length.to(DType::f32) - original_length, 0);
  return frequencies_.to(device) *
         pow(1 + excess * (settings_.factor / original_length), dynamic_powers_.to(device));
}

Tensor Rope::turn(const Tensor& x, const Tensor& positions, const Tensors& frequencies) const {
  const auto turned = [&](const Tensor& texts, const Tensor& places, const Tensor& by) {
    return rotary_embedding(texts, places.unsqueeze(1),
                            {.frequencies = by, .interleaved = is_interleaved_});
  };
  if (frequencies.size() == 1) return turned(x, positions, frequencies[0]);
  Tensors each;
  for (std::int64_t text = 0; text < x.size(0); ++text)
    each.push_back(turned(x.narrow(0, text, 1), positions.narrow(0, text, 1), frequencies[text]));
  return cat(each, 0);
}

Tensor interleave_pairs(const Tensor& x, std::int64_t axis, std::int64_t head_features) {
  return x.unflatten(axis, {x.size(axis) / head_features, 2, head_features / 2})
      .transpose(axis + 1, axis + 2)
      .flatten(axis, axis + 2);
}

}  // namespace weft::models::transformer
