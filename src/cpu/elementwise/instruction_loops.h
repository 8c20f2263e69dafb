#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tile/ir.h"

namespace weft::cpu {

/// Instructions run on whole granules of this many elements, which no vector exceeds.
inline constexpr std::int64_t granule = 16;

/// One value of a program, for all elements of a block.
///
/// It is one word, with the address shifted to make room for the flag. As two fields it would be
/// written in parts and copied whole, and such a load waits for all earlier stores, a tile's worth
/// of them.
class Block {
 public:
  Block() = default;
  Block(const void* data, bool uniform)
      : bits_(reinterpret_cast<std::uintptr_t>(data) << 1 | (uniform ? 1 : 0)) {}

  const void* data() const { return reinterpret_cast<const void*>(bits_ >> 1); }
  /// The value is the same throughout, and `data` holds a single granule of it.
  bool uniform() const { return (bits_ & 1) != 0; }

 private:
  std::uintptr_t bits_ = 0;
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
