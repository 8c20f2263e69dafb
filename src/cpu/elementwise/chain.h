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

/// An f32 function, compiled for a small accumulator machine whose accumulator is several vectors
/// wide.
///
/// Most instructions use the result of the one before. That result stays in registers, so it needs
/// no store and no load. The whole function runs on a few cache lines before it moves on to the
/// next, which overlaps arithmetic with memory traffic.
class Chain {
 public:
  /// One instruction of the machine. Dispatch costs more than most operations do, so a link
  /// includes its load and its store.
  struct Link {
    ChainOp op;
    tile::ValueId a = 0;
    tile::ValueId b = 0;
    tile::ValueId result = 0;
    InstructionLoop loop = nullptr;
    tile::ValueId loaded = -1;  ///< The value to load into the accumulator first, or -1.
    tile::ValueId stored = -1;  ///< The value to store the accumulator as afterwards, or -1.
  };

  /// Whether all values are f32, apart from comparisons that are used only as conditions of
  /// `select`.
  static bool can_run(const tile::Function& function);

  Chain() = default;
  /// Compiles `instructions`, in their order. `loops` and `known` have an entry for each value of
  /// the function. In `known`, the values that are already computed and never change are uniform.
  Chain(const tile::Function& function, std::span<const tile::ValueId> instructions,
        std::span<const InstructionLoop> loops, const Block* known);

  bool empty() const { return links_.empty(); }

  /// `values` has a block for each value of the function. For those that the chain computes, it is
  /// memory for `count` floats, and the function's results are left there. `count` is a multiple of
  /// the granule.
  void run(const Block* values, std::int64_t count) const;

 private:
  SmallVector<Link, 32> links_;
};

}  // namespace weft::cpu
