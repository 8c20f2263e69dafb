#pragma once

#include <weft/tensor.h>

#include "core/layout.h"
#include "core/tensor_impl.h"
#include "cpu/matmul/matrix.h"

// Ops that see a tensor as a batch of matrices in its last two axes.

namespace weft {

/// The sizes of all axes but the last `count`.
inline Shape leading_axes(Shape shape, int count) {
  for (int i = 0; i < count && !shape.empty(); ++i) shape.pop_back();
  return shape;
}

inline Shape with_axes(Shape leading, std::initializer_list<std::int64_t> last) {
  leading.append(last);
  return leading;
}

/// The matrices of `x`, read as if it were broadcast to `shape`.
inline cpu::MatrixBatch matrices_of(const Tensor& x, const Shape& shape) {
  const Shape strides = broadcast_strides(x.spec(), shape);
  return {{address_of(x), x.dtype(), strides[strides.size() - 2], strides.back()},
          leading_axes(strides, 2)};
}

}  // namespace weft
