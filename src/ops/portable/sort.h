#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// Fills the rows of the contiguous i64 `indices` with the first positions of a stable sort of `x`
/// along its last axis. NaN is the largest value, and the two zeros are equal.
void sort_indices(const Tensor& indices, const Tensor& x, bool descending);

}  // namespace weft::portable
