#pragma once

#include <cstdint>

// T is float or double. All arrays are contiguous rows.

namespace weft::cpu {

struct SoftmaxShape {
  std::int64_t rows;
  std::int64_t width;
  bool logarithm;  ///< log_softmax.
};

template <class T>
void softmax(SoftmaxShape shape, const T* x, T* y);

/// The gradient of the input, from the output `y` and its gradient.
template <class T>
void softmax_backward(SoftmaxShape shape, const T* y, const T* grad, T* grad_x);

}  // namespace weft::cpu
