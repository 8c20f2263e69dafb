#pragma once

#include <weft/tensor.h>

#include "core/axes.h"
#include "cpu/reduction/fold.h"

namespace weft::cpu {

/// Reduces `x`, read as `dtype`, over `axes`, which must not be empty of elements, into the
/// contiguous `out`. Floating-point results are divided by `divisor`. They do not depend on the
/// number of threads.
void reduce(Fold fold, const Tensor& out, const Tensor& x, DType dtype, AxisSet axes,
            double divisor);

/// For each row of the contiguous `x`, the position of its first largest or smallest element.
void find_extremes(Fold fold, const Tensor& positions, const Tensor& x);

}  // namespace weft::cpu
