// Convolution and pooling for plans: in f32, with weights that were packed ahead, and into images
// of [batch, y, x, channels]. Vectors run along the channels there, so they are full however small
// the image is, and a pointwise convolution is a plain product. No size may be zero.

#pragma once

#include <cstdint>

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// Depthwise convolution and pooling need so many channels, which fill a vector on any target.
inline constexpr int64_t least_window_channels = 16;

/// For one group. The weight is the panels of a matrix whose columns are the output channels. Its
/// rows are [y tap, x tap, input channel] if the input has its channels last. An input that has
/// them first may be given too, with rows of [input channel, y tap, x tap].
void convolve_into_channels_last(const Convolution& conv, bool input_is_channels_last,
                                 const PackedOperands& operands);

/// For groups of one channel. The weight is [y tap, x tap, channel].
void convolve_depthwise_channels_last(const Convolution& conv, const PackedOperands& operands);

/// Each channel is a group, and the padding is ignored.
void max_pool_channels_last(const Convolution& windows, const float* input, float* output);

}  // namespace weft::cpu
