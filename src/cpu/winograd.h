// 3 x 3 convolutions of stride 1 with a quarter of the multiplications.
//
// Both functions return false when the direct way has to do the work: for other shapes, for sizes
// where the transforms would not pay, and when a result is not finite, since the transforms spread
// an infinity or a NaN over a whole tile. What they wrote by then means nothing.

#pragma once

#include "cpu/convolution.h"

namespace weft::cpu {

bool winograd_convolve(const Convolution& conv, const float* input, const float* weight,
                       const float* bias, float* output);

bool winograd_convolve_for_weight(const Convolution& conv, const float* input, const float* output,
                                  float* weight);

}  // namespace weft::cpu
