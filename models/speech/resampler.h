#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <weft/tensor.h>

namespace weft::models {

/// Changes the sample rate of a signal that comes in pieces. The result does not depend on where
/// the pieces end, has no delay, and has ceil(count * to / from) samples.
class Resampler {
 public:
  Resampler(std::int64_t from, std::int64_t to);

  /// The output that these further samples complete, which may be none.
  Tensor put(std::span<const float> samples);
  /// The rest, with silence after the signal's end.
  Tensor finish();

 private:
  /// Computes the outputs before number `end`, and drops the input that no later one needs.
  Tensor emit(std::int64_t end);
  float output(std::int64_t index) const;

  // The ratio of the rates, in lowest terms: `up_` outputs for each `down_` inputs.
  std::int64_t up_;
  std::int64_t down_;
  std::int64_t taps_;
  std::int64_t phases_;
  std::vector<float> filters_;  // [phases_ + 1, taps_]

  std::vector<float> input_;  // It starts with the silence before the signal.
  std::int64_t dropped_ = 0;
  std::int64_t received_ = 0;
  std::int64_t emitted_ = 0;
};

}  // namespace weft::models
