#pragma once

#include <weft/tensor.h>

// Along the last axis, into a contiguous result. Both return false for rows that are too long for
// one block.

namespace weft::portable {

bool softmax(const Tensor& y, const Tensor& x, bool logarithm);

bool softmax_backward(const Tensor& grad_x, const Tensor& y, const Tensor& grad, bool logarithm);

}  // namespace weft::portable
