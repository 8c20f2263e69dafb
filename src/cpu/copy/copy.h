#pragma once

#include <weft/tensor.h>

namespace weft::cpu {

/// Writes `from`, broadcast and converted, to `to`. Both may have any layout, but must not overlap.
void copy(const Tensor& to, const Tensor& from);

/// Sets every element of `to`, whose dtype `value` must fit.
void fill(const Tensor& to, Scalar value);

}  // namespace weft::cpu
