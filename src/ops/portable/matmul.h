#pragma once

#include <weft/tensor.h>

#include "ops/portable/parts/epilogue.h"

namespace weft::portable {

/// Fills the contiguous `result` with `matmul(a, b)`, plus a `bias` for each column if it is given.
/// `b` may be f32, f16 or bf16 if `a` is any of those.
void multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& bias, const Tensor& result,
                       EpilogueCall& epilogue);

}  // namespace weft::portable
