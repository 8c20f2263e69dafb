#pragma once

#include <weft/tensor.h>

namespace weft::cpu {

/// Fills each row of the i64 `samples` with indices, chosen in proportion to that row of `weights`.
/// `uniforms` has the shape of `samples` with replacement, and of `weights` without. Both are f64,
/// and all are contiguous. Weights that are no distribution are an error.
void multinomial(const Tensor& samples, const Tensor& weights, const Tensor& uniforms,
                 bool replacement);

}  // namespace weft::cpu
