#pragma once

#include <cstdint>

#include "core/axes.h"

// Softmax along an axis that is not the last. T is float or double, and all arrays are contiguous
// and not empty.

namespace weft::cpu {

/// There must be enough columns to fill a vector, each short enough to be summed accurately in T.
inline bool suits_softmax_columns(const AroundAxis& shape) {
  return shape.outer > 0 && shape.inner >= 8 && shape.size > 0 && shape.size <= 256;
}

template <class T>
void softmax_columns(AroundAxis shape, bool logarithm, const T* x, T* y);

/// The gradient of the input, from the output `y` and its gradient.
template <class T>
void softmax_columns_backward(AroundAxis shape, bool logarithm, const T* y, const T* grad,
                              T* grad_x);

}  // namespace weft::cpu
