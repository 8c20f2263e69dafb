#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// A uniform number in [0, 1) is passed in fixed point, as an i64 with this many fraction bits, so
/// that the device needs no f64.
inline constexpr int uniform_digits = 53;

/// Fills each row of the i64 `samples` with indices, chosen in proportion to that row of `weights`.
/// `uniforms` has the shape of `samples` with replacement, and of `weights` without. All are
/// contiguous. Negative or non-finite weights, and rows of zeros, are errors.
void multinomial(const Tensor& samples, const Tensor& weights, const Tensor& uniforms,
                 bool replacement);

}  // namespace weft::portable
