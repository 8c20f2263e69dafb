#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// Writes the largest magnitude in each row of `image`, [pixels, channels], on the calling thread.
/// NaN counts as infinity. One of the two strides is 1.
void find_pixel_magnitudes(Matrix<const float> image, int64_t pixels, int64_t channels, float* to);

}  // namespace weft::cpu
