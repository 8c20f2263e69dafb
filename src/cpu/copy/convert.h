#pragma once

#include <cstdint>

#include <weft/dtype.h>

namespace weft::cpu {

/// Converts `count` consecutive elements, on the calling thread. The two runs must not overlap.
///
/// Floats round to nearest even. They become integers by truncation, with NaN as 0 and other values
/// saturating at the limits of the compute dtype. Integers wrap. As a bool, anything but 0 is true.
void convert(void* to, DType to_dtype, const void* from, DType from_dtype, std::int64_t count);

}  // namespace weft::cpu
