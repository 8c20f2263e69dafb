#pragma once

#include "cpu/generator/vector_program.h"
#include "cpu/row_function.h"

// The tile IR's values and instructions, in nodes of the current `Builder`.

namespace weft::cpu::generator {

/// One step's elements of a value. A bool is a mask of 32-bit lanes.
struct Value {
  DType type = DType::f32;
  /// A 64-bit type has its lower half of the elements in the first, and the rest in the second.
  std::array<NodeId, 2> parts = {no_node, no_node};

  int part_count() const { return size_of(type) == 8 ? 2 : 1; }
};

/// Where a step is in a stream. `valid` is the mask of the lanes that exist, if not all do.
struct Position {
  int stream;
  StreamForm form;
  int offset = 0;
  NodeId valid = no_node;
};

// In arithmetic.cpp.

Value constant_value(DType type, Scalar number);
/// Any elementwise instruction but `cast`, `bit_cast` and `check`.
Value compute(tile::Opcode opcode, std::span<const Value> operands);
/// `min` or `max` of floats, with a `bound` that is known not to be NaN.
Value bounded(tile::Opcode opcode, const Value& x, const Value& bound);
/// `x / divisor` in f32, as a product with the reciprocal and one correction. That is rounded just
/// as the division is (Brisebarre, Muller and Raina, 2004), unless the result is NaN or `x` is
/// below `least_exact_dividend` in magnitude.
Value quotient_by_reciprocal(const Value& x, const Value& divisor);
Value least_exact_dividend(const Value& divisor);
/// Combines all elements, and gives the result in each.
Value across_lanes(tile::Opcode combiner, const Value& x);

// In conversions.cpp.

Value cast(const Value& x, DType type);
/// The mask for a part of a value of this type.
NodeId mask_for(NodeId mask, DType type, int part);
/// One mask from those of the two parts of a 64-bit value.
NodeId joined_masks(NodeId lower, NodeId upper);
Value load(DType type, const Position& position);
void store(const Value& x, const Position& position);

}  // namespace weft::cpu::generator
