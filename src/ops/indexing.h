#pragma once

#include <cstdint>

#include <weft/tensor.h>

namespace weft {

/// Writes slice i of `source` over slice `index[i]` of `x`, in place.
void index_copy_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);

/// The tensor that `source` holds, or its number with the dtype and device of `x` and no axes.
Tensor source_for(const Tensor& x, const Operand& source);

}  // namespace weft
