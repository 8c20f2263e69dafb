#pragma once

#include <weft/tensor.h>

namespace weft {

/// `matmul(x, weight) + bias` on the CPU, as one op that packs the matrix `weight` into the
/// micro-kernel's panels and one that reads those. `bias` may be absent. The list is empty where
/// packing does not pay, as `Op::prepacked` wants it.
Tensors packed_product(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace weft
