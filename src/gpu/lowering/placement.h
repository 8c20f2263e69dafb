#pragma once

#include <vector>

#include "gpu/lowering/layout.h"
#include "tile/ir.h"

namespace weft::gpu {

/// Where a value is computed.
struct Placement {
  bool is_needed = false;
  /// Whether the whole tile is computed into registers, at its place in the IR. Otherwise each
  /// element is computed in the loop that uses it, which fuses a chain of loads, arithmetic and a
  /// store into a single loop.
  bool is_materialized = false;
  /// Whether any thread can compute any element, because it derives from `arange` and scalars.
  bool is_recomputable = false;
};

constexpr bool is_view(tile::Opcode opcode) {
  return tile::group_of(opcode) == tile::OpcodeGroup::view;
}

/// One for each instruction.
std::vector<Placement> place_values(const tile::Function& function, const Layouts& layouts);

}  // namespace weft::gpu
