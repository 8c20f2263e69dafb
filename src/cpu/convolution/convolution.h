// Convolution and its two gradients, on all threads. T is float or double, and everything is
// contiguous:
//
//   input    [batch, groups, in_channels, y.input, x.input]
//   weight   [groups, out_channels, in_channels, y.kernel, x.kernel]
//   output   [batch, groups, out_channels, y.output, x.output]
//
// No size may be zero. Results do not depend on the number of threads.

#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// `bias` is null, or has a value for each channel of the output.
template <class T>
void convolve(const Convolution& conv, const T* input, const T* weight, const T* bias, T* output,
              const Epilogue* epilogue = nullptr);

/// The transposed convolution, which is also the input's gradient. `bias` is null, or has a value
/// for each channel of the input.
template <class T>
void convolve_transposed(const Convolution& conv, const T* output, const T* weight, const T* bias,
                         T* input);

/// The weight's gradient, where `output` is the output's gradient.
template <class T>
void convolve_for_weight(const Convolution& conv, const T* input, const T* output, T* weight);

}  // namespace weft::cpu
