#pragma once

#include <weft/tensor.h>

#include "ops/spatial/resample.h"

namespace weft::portable {

/// Applies the maps, or their adjoints, to the last two axes of `x`. Both tensors are contiguous,
/// not empty, and f32 or f64. The maps have one method, unless one of them is the identity.
void resample(const Tensor& out, const Tensor& x, const AxisMap& rows, const AxisMap& columns,
              bool transposed);

}  // namespace weft::portable
