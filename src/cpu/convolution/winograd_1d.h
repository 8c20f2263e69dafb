// Winograd's method for the convolutions of sound and other sequences, in plans: one axis, a stride
// of 1, any kernel and any dilation. It takes about half of the multiplications.

#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

bool winograd_1d_pays(const Convolution& conv);

/// The floats that follow the weight's panels, as `convolve_into_channels_last` takes those.
int64_t filters_1d_size(int64_t in_channels, int64_t out_channels, int64_t kernel);
/// Appends the transformed filters to `panels`.
void append_filters_1d(int64_t in_channels, int64_t out_channels, int64_t kernel, float* panels);

/// On channels-last operands. The shape must be one that pays.
void winograd_convolve_1d(const Convolution& conv, const PackedOperands& operands);

}  // namespace weft::cpu
