#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// Winograd's method for a 1-D convolution of three to five taps, on channels-first operands as
/// eager ops have them. Returns false, with nothing written, where it does not pay.
bool winograd_convolve_rows(const Convolution& conv, const float* input, const float* weight,
                            const float* bias, float* output);

}  // namespace weft::cpu
