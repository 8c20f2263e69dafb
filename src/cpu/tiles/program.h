#pragma once

#include <cstdint>
#include <vector>

#include "cpu/elementwise/instruction_loops.h"
#include "cpu/tiles/shaping.h"
#include "tile/ir.h"
#include "tile/launch.h"

namespace weft::cpu {

/// A tile kernel, lowered for the block interpreter.
///
/// Each instruction runs as a SIMD loop over its whole tile. Tiles live in buffers that are reused
/// by lifetime, and a value that is the same throughout its tile is computed once. Loads and stores
/// of contiguous memory use that memory itself. Kernels whose tiles are single lines have a faster
/// way, in tile_lines.cpp.
class TileProgram {
 public:
  /// How to run one instruction.
  struct Step {
    InstructionLoop loop = nullptr;      ///< Of a reduction, it is its combiner's.
    InstructionLoop multiply = nullptr;  ///< In a reduction's type.
    Spreader spread = nullptr;
    std::array<tile::ValueId, 3> operands = {};  ///< Of an elementwise instruction.
    int reduction = 0;                           ///< A position in `reductions_`.
    std::int64_t count = 1;                      ///< Of elements.
    std::int64_t buffer = 0;                     ///< Where its tile lies in a frame's memory.
    /// The same for all blocks of a launch, and so computed once.
    bool is_invariant = false;
    /// Left to the store or the sum that alone uses it, which need not write it to its buffer.
    bool is_deferred = false;
  };

  explicit TileProgram(tile::Function function);

  /// Runs all blocks, on all threads.
  void run(const tile::Launch& launch) const;

 private:
  class Frame;
  class Lines;

  TileProgram() = default;

  void plan(tile::Function function);
  void defer_values();
  std::vector<tile::ValueId> last_uses() const;
  void assign_buffers();
  void schedule();
  std::int64_t find_line_length() const;
  void run_lines(const tile::Launch& launch) const;

  tile::Function function_;
  std::vector<Step> steps_;
  std::vector<TileReduction> reductions_;
  /// The instructions that each block runs, in order.
  std::vector<tile::ValueId> schedule_;
  /// For each position of the schedule that opens a region, that of its end, and the reverse.
  std::vector<int> partner_;
  std::int64_t buffer_bytes_ = 0;
  std::int64_t largest_count_ = granule;
  std::int64_t grain_ = 1;
  std::int64_t line_length_ = 0;  // Unless it is 0, `Lines` can run the kernel.
};

}  // namespace weft::cpu
