#pragma once

#include <cstdint>

#include <weft/tensor.h>

// Interpolation and average pooling are one primitive: a linear map that acts on each axis alone.

namespace weft {

/// How one axis is resampled.
struct AxisMap {
  enum class Method : std::uint8_t {
    identity,
    nearest,
    linear,
    mean,           ///< Over windows. Padding does not count.
    padded_mean,    ///< Over windows. Padding counts as zeros.
    adaptive_mean,  ///< Over windows that share the axis evenly.
  };

  static AxisMap identity(std::int64_t size) { return {.inputs = size, .outputs = size}; }

  Method method = Method::identity;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;

  // For interpolation, output i lies at `origin + i * step` among the inputs.
  double origin = 0;
  double step = 0;

  // For windows.
  std::int64_t kernel = 0;
  std::int64_t stride = 0;
  std::int64_t padding = 0;
};

/// Resamples the last two axes of a floating-point tensor.
Tensor resample(const Tensor& x, const AxisMap& rows, const AxisMap& columns);

}  // namespace weft
