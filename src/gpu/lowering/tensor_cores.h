#pragma once

#include <array>
#include <map>

#include "gpu/lowering/layout.h"

// NVIDIA's mma.m16n8k16, with which a warp multiplies 16 by 16 and 16 by 8 floats of 16 bits, and
// adds the product to sums in f32.

namespace weft::gpu::mma {

inline constexpr int rows = 16;
inline constexpr int columns = 8;
inline constexpr int depth = 16;

/// The bits of a thread's number that choose its row of `a` and of the sums, and its column of `b`.
inline constexpr std::array line_in_warp = {2, 3, 4};

/// With this many spare words after each line in shared memory, a warp reads from all 32 banks.
inline constexpr int line_padding = 4;

/// Tiles are never narrower than f32. These are the `dot`s whose factors have come unchanged from
/// tensors of one 16-bit dtype, so that narrowing them again loses nothing, and that dtype.
std::map<tile::ValueId, DType> find_products(const tile::Function& function,
                                             std::int64_t shared_bytes);

/// The instruction's own layout, repeated over each thread's registers and then over the warps.
Layout layout_of_sums(const Shape& shape, int threads);

}  // namespace weft::gpu::mma
