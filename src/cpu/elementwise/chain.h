#pragma once

#include <cstdint>
#include <span>

#include "cpu/elementwise/instruction_loops.h"

namespace weft::cpu {

/// What happens to a chain's accumulator `x`, given a link's operands `a` and `b`.
enum class ChainOp : std::uint8_t {
  // clang-format off
  none,
  neg, abs, sqrt, exp, tanh, erf, square,
  add, mul, eq, ne,      // x = x . a
  sub, div, min, max, lt, le,
  sub_swapped, div_swapped, min_swapped, max_swapped, lt_swapped, le_swapped,  // x = a . x
  select,                // x = x ? a : b
  keep_if, keep_unless,  // x = a ? x : b, and x = a ? b : x
  call,                  // x = loop(a, b), by way of the memory of `result`
  // clang-format on
};

/// Instructions on f32, lowered for a machine with one accumulator, which is several vectors wide.
///
/// Most instructions take the result of the one before. That stays in registers here, so such an
/// instruction costs no store and no load. All of them run on a few cache lines before the next
/// lines are touched, which lets the processor compute while memory is on its way.
class Chain {
 public:
  /// The jump to a move costs more than most moves do, so loads and stores ride along.
  struct Link {
    ChainOp op;
    tile::ValueId a = 0;
    tile::ValueId b = 0;
    tile::ValueId result = 0;
    InstructionLoop loop = nullptr;
    tile::ValueId loaded = -1;  ///< What the accumulator takes first, if anything.
    tile::ValueId stored = -1;  ///< Where it goes afterwards, if anywhere.
  };

  /// Whether all values are f32, but for comparisons that only select.
  static bool can_run(const tile::Function& function);

  Chain() = default;
  /// Computes these instructions, in this order. `loops` has one for each of the function's.
  /// So has `known`, where the values that never change are uniform.
  Chain(const tile::Function& function, std::span<const tile::ValueId> instructions,
        std::span<const InstructionLoop> loops, const Block* known);

  bool empty() const { return links_.empty(); }

  /// `values` has a block for each value. Those of the chain's own are room for `count` floats, a
  /// multiple of the granule. The function's results are left there.
  void run(const Block* values, std::int64_t count) const;

 private:
  SmallVector<Link, 32> links_;
};

}  // namespace weft::cpu
