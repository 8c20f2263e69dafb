#pragma once

#include <cstddef>

#include "tile/ir.h"

// The instructions that move or combine the elements of dense tiles.

namespace weft::cpu {

/// A `broadcast` or a `permute` of a tile of the shape `from`.
void rearrange_tile(const tile::Instruction& instruction, void* out, const void* in, const Shape& from);

/// `room` holds 16 bytes for each element of the operand.
void reduce_tile(const tile::Instruction& instruction, void* out, const void* in, const Shape& from, std::byte* room);

void scan_tile(const tile::Instruction& instruction, void* out, const void* in);

/// The product alone, without the third operand.
void multiply_tiles(const tile::Instruction& instruction, void* out, const void* a, const void* b, std::int64_t depth);

}  // namespace weft::cpu
