#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// Writes `from`, broadcast and converted, to `to`. The two must not overlap.
void copy(const Tensor& to, const Tensor& from);

/// `value` must fit the dtype.
void fill(const Tensor& to, Scalar value);

}  // namespace weft::portable
