#pragma once

#include <array>
#include <cstdint>

#include "tile/ir.h"

namespace weft::cpu {

/// Instructions run on whole granules of this many elements, which no vector exceeds.
inline constexpr std::int64_t granule = 16;

/// One value of a program, for all elements of a block.
struct Block {
  const void* data;
  /// The value is the same throughout, and `data` holds a single granule of it.
  bool uniform;
};

/// Computes `count` elements, a multiple of the granule. `out` may be an operand's memory if both
/// have the same type.
using InstructionLoop = void (*)(void* out, const std::array<Block, 3>& operands,
                                 std::int64_t count);

/// The loop of an arithmetic instruction whose last operand has this type.
InstructionLoop find_loop(tile::Opcode opcode, DType type);

}  // namespace weft::cpu
