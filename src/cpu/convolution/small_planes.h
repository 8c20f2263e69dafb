// Convolutions whose output planes are too small to fill a vector, as in a network's last layers.
// They use im2col on the whole batch, whose pixels become the rows of one matrix product.

#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

bool has_small_planes(const Convolution& conv);

template <class T>
void convolve_small(const Convolution& conv, const T* input, const T* weight, const T* bias,
                    T* output);

template <class T>
void convolve_small_for_weight(const Convolution& conv, const T* input, const T* output, T* weight);

}  // namespace weft::cpu
