#pragma once

#include <cstdint>

#include <weft/tensor.h>

namespace weft::models::vision {

/// They have the numbers of Pillow's `Resampling`, which configs hold.
enum class Filter : std::uint8_t { lanczos = 1, bilinear = 2, bicubic = 3 };

/// What becomes of one axis of an image.
struct AxisResize {
  std::int64_t size;   ///< It is resized to so many pixels,
  std::int64_t start;  ///< of which those from here on are kept,
  std::int64_t kept;   ///< so many. Those outside the resized image are black.
};

/// Resizes and crops u8 [height, width, 3] on the CPU. The bytes are those of Pillow, but only the
/// pixels that are kept are computed.
Tensor resize(const Tensor& image, const AxisResize& rows, const AxisResize& columns,
              Filter filter);

}  // namespace weft::models::vision
