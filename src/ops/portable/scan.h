#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// Running sums along `axis`. Both tensors are contiguous, and f32, f64 or i64.
void cumsum(const Tensor& out, const Tensor& x, int axis);

}  // namespace weft::portable
