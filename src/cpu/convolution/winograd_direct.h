// 3 x 3 convolutions by im2col at a list of output pixels, for those that Winograd's method cannot
// compute accurately. Pixels are numbered by image, row and column, and no list may be empty. All
// run on all threads, with results that do not depend on their number.

#pragma once

#include <cstdint>
#include <span>

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// Writes the output channels `filters`, which are in rising order. `bias` may be null.
void convolve_at(const Convolution& conv, std::span<const int64_t> pixels,
                 std::span<const int64_t> filters, const float* input, const float* weight,
                 const float* bias, float* output);

/// Writes what windows of zeros give.
void write_bias_at(const Convolution& conv, std::span<const int64_t> pixels, const float* bias,
                   float* output);

/// Adds the pixels' terms to the weight's gradient. `output` is the output's gradient.
void add_weight_terms_at(const Convolution& conv, std::span<const int64_t> pixels,
                         const float* input, const float* output, float* weight);

}  // namespace weft::cpu
