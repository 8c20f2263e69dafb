// Convolution and max pooling into images whose channels are innermost in memory, on the CPU.
// The tensors that go in and out keep the shape [batch, channels, ...].

#pragma once

#include <weft/op.h>

#include "cpu/convolution/convolution.h"

namespace weft {

/// Whether `convolve_channels_last` takes this input.
bool can_convolve_channels_last(const cpu::Convolution& conv, const Spec& x);

/// The weight is packed by an op of its own, which a plan runs ahead. `bias` may be absent. The
/// result is `out`, if that is given.
Tensor convolve_channels_last(const cpu::Convolution& conv, const Tensor& x, const Tensor& weight,
                              const Tensor& bias, const Tensor& out = {});

/// The same two for the transposed convolution, whose input `x` is the output of `conv`.
bool can_convolve_transposed_channels_last(const cpu::Convolution& conv, const Spec& x);
Tensor convolve_transposed_channels_last(const cpu::Convolution& conv, const Tensor& x,
                                         const Tensor& weight, const Tensor& bias);

/// Whether `pool_channels_last` takes this input.
bool can_pool_channels_last(const Spec& x);

/// `windows` has one group for each channel.
Tensor pool_channels_last(const cpu::Convolution& windows, const Tensor& x, const Tensor& out = {});

/// `image`, or a copy of it, with its channels last if that is `wanted`.
Tensor laid_out(const Tensor& image, bool wanted);

}  // namespace weft
