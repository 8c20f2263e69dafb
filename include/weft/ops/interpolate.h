#pragma once

#include <cstdint>
#include <vector>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

enum class InterpolateMode : std::uint8_t { nearest, linear, bilinear };

/// Give `size` or `scale_factor`: one value for all spatial axes, or a value for each.
struct InterpolateOptions {
  Ints size = {};
  std::vector<double> scale_factor = {};
  InterpolateMode mode = InterpolateMode::nearest;
  bool align_corners = false;
};

/// Resizes the spatial axes of [batch, channels, spatial axes...].
[[nodiscard]] Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace weft

#pragma GCC visibility pop
