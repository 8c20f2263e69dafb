#pragma once

#include <array>
#include <cstddef>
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

/// The loop of an elementwise instruction, or the addition that ends a `dot`. It is null for all
/// others, and for `cast` and `check`.
InstructionLoop loop_for(const tile::Function& function, const tile::Instruction& instruction);

/// The operands of an elementwise instruction, from the blocks of all values.
inline std::array<Block, 3> blocks_of(const tile::Instruction& instruction, const Block* values) {
  const auto& operands = instruction.operands;
  return {values[operands[0]], values[operands[operands.size() / 2]], values[operands.back()]};
}

/// The room that a uniform value of any type takes.
inline constexpr std::int64_t uniform_bytes = granule * sizeof(double);

/// Writes `count` copies of an element, a multiple of the granule. It may be the first of them.
using Spreader = void (*)(void* to, const void* element, std::int64_t count);

Spreader spreader_for(DType type);

}  // namespace weft::cpu
