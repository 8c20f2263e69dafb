#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// A uniform number in [0, 1) is given as its first binary digits, this many, in an i64. So a
/// device needs no f64.
inline constexpr int uniform_digits = 53;

/// Fills each row of the i64 `samples` with indices, chosen in proportion to that row of `weights`.
/// `uniforms` has the shape of `samples` with replacement, and of `weights` without. All are
/// contiguous. Weights that are no distribution are an error.
void multinomial(const Tensor& samples, const Tensor& weights, const Tensor& uniforms,
                 bool replacement);

}  // namespace weft::portable
