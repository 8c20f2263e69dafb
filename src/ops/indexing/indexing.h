#pragma once

#include <weft/tensor.h>

namespace weft {

/// The tensor that `source` holds, or its number with the dtype and device of `x` and no axes.
Tensor source_for(const Tensor& x, const Operand& source);

}  // namespace weft
