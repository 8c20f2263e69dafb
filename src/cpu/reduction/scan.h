#pragma once

#include <weft/dtype.h>

#include "core/axes.h"

namespace weft::cpu {

/// Running sums along the middle axis of contiguous f32, f64 or i64. Sums of f32 are carried with
/// more digits, so that a long one does not drift. Integers wrap.
void cumsum(void* out, const void* in, DType dtype, const AroundAxis& extent);

}  // namespace weft::cpu
