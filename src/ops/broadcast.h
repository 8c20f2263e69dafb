#pragma once

#include <weft/tensor.h>

namespace weft {

/// The adjoint of broadcasting: sums `x` over the axes that `shape` lacks or has with size 1.
Tensor sum_to_shape(const Tensor& x, const Shape& shape);

/// Zeros of this dtype, shape and device that take the memory of one element.
Tensor broadcast_zeros(const Spec& spec);

}  // namespace weft
