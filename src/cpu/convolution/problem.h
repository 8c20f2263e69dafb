// The description of a convolution, which all of its algorithms take.

#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/matmul/work_grid.h"

namespace weft::cpu {

class Epilogue;

/// A multiply-add in a direct convolution takes as long as this many in the micro-kernel, whose
/// register tile reuses each load.
inline constexpr int64_t direct_cost = 4;

/// One spatial axis. A tap is a position in the kernel. Output i reads the input at i * stride -
/// padding + tap * dilation, or zero if that is out of range. `padding` is that at the start, and
/// may be negative. The padding at the end follows from the sizes.
struct ConvAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  bool is_identity() const { return kernel == 1 && stride == 1 && padding == 0 && input == output; }
  int64_t position(int64_t index, int64_t tap) const {
    return index * stride - padding + tap * dilation;
  }
  /// The outputs that read no padding.
  Span whole_windows() const {
    const int64_t first = std::min(output, padding > 0 ? ceil_div(padding, stride) : 0);
    const int64_t last_start = input - 1 - position(0, kernel - 1);
    return {first, std::clamp(last_start < 0 ? 0 : last_start / stride + 1, first, output) - first};
  }
  /// The taps of an output that read the input, and not its padding.
  Span taps_inside(int64_t index) const {
    const int64_t start = position(index, 0);
    const auto taps_before = [&](int64_t bound) {
      return bound <= start ? 0 : std::min(kernel, ceil_div(bound - start, dilation));
    };
    return {taps_before(0), taps_before(input) - taps_before(0)};
  }
};

struct Convolution {
  int64_t batch = 1;
  int64_t groups = 1;
  int64_t in_channels = 1;   ///< Of one group.
  int64_t out_channels = 1;  ///< Of one group.
  ConvAxis y = {};
  ConvAxis x = {};
  /// Images are [batch, y, x, channels]. Only Winograd's method looks at this.
  bool channels_last = false;

  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t input_pixels() const { return y.input * x.input; }
  int64_t output_pixels() const { return y.output * x.output; }
  bool is_pointwise() const { return y.is_identity() && x.is_identity(); }
};

/// The arrays of a convolution in a plan, whose weight was packed ahead of time.
struct PackedOperands {
  const float* input = nullptr;
  const float* weight = nullptr;
  const float* bias = nullptr;  ///< Optional.
  float* output = nullptr;
  const Epilogue* epilogue = nullptr;
  /// For a product whose output is a slice, the floats from one of its pixels to the next.
  int64_t pixel_stride = 0;
};

}  // namespace weft::cpu
