#pragma once

#include <cstdint>
#include <span>

#include <weft/tensor.h>

#include "cpu/scratch.h"

namespace weft::cpu {

struct Tap {
  std::int64_t source;
  double weight;
};

/// A sparse linear map along one axis: each output is a weighted sum of a few inputs.
class Filter {
 public:
  /// With room for `outputs` outputs and `taps` taps in all.
  Filter(std::int64_t inputs, std::int64_t outputs, std::int64_t taps)
      : inputs_(inputs), starts_(outputs + 1), taps_(taps) {
    starts_[0] = 0;
  }

  std::int64_t inputs() const { return inputs_; }
  std::int64_t outputs() const { return outputs_; }
  /// In rising order of their sources.
  std::span<const Tap> taps(std::int64_t output) const {
    return {taps_.data() + starts_[output], taps_.data() + starts_[output + 1]};
  }

  /// Adds a term to the output that is being described.
  void add(std::int64_t source, double weight) { taps_[tap_count_++] = {source, weight}; }
  void end_output() { starts_[++outputs_] = tap_count_; }

  /// The adjoint, which maps the outputs' gradients to the inputs'.
  Filter transposed() const;

 private:
  std::int64_t inputs_;
  std::int64_t outputs_ = 0;
  std::int64_t tap_count_ = 0;
  Scratch<std::int64_t> starts_;
  Scratch<Tap> taps_;
};

/// Filters the last two axes of `x`. Both tensors are contiguous, not empty, and f32 or f64.
void resample(const Tensor& out, const Tensor& x, const Filter& rows, const Filter& columns);

/// A whole vector on any target.
inline constexpr std::int64_t least_resampled_channels = 16;

/// The same for [batch, rows, columns, channels]. `out` may be a slice along the channels.
void resample_channels_last(const Tensor& out, const Tensor& x, const Filter& rows,
                            const Filter& columns);

}  // namespace weft::cpu
