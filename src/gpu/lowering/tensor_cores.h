#pragma once

#include <array>
#include <map>

#include "gpu/lowering/layout.h"

// NVIDIA's mma.m16n8k16 instruction, with which a warp multiplies a 16 by 16 and a 16 by 8 matrix
// of 16-bit floats, and adds the product to an f32 accumulator.

namespace weft::gpu::mma {

inline constexpr int rows = 16;
inline constexpr int columns = 8;
inline constexpr int depth = 16;

/// The bits of the thread id that choose its row of `a` and of the sums, and its column of `b`.
inline constexpr std::array line_in_warp = {2, 3, 4};

/// Words of padding after each line in shared memory, so that a warp reads without bank conflicts.
inline constexpr int line_padding = 4;

/// The `dot`s that can use the tensor cores, each with the dtype of its factors. Tiles are never
/// narrower than f32, so both factors must have been loaded unchanged from tensors of one 16-bit
/// dtype. Then narrowing them again is exact.
std::map<tile::ValueId, DType> find_products(const tile::Function& function,
                                             std::int64_t shared_bytes);

/// The accumulator's layout: the instruction's fragment layout, repeated over each thread's
/// registers and then over the warps.
Layout layout_of_sums(const Shape& shape, int threads);

}  // namespace weft::gpu::mma
