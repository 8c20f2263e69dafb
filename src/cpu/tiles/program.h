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
/// by lifetime, and a value that is the same throughout its tile is computed once. Contiguous loads
/// and stores use the tensor's memory directly. frame.cpp has the general interpreter, and rows.cpp
/// a faster one for kernels whose tiles are single rows.
class TileProgram {
 public:
  /// How to run one instruction.
  struct Step {
    InstructionLoop loop = nullptr;      ///< For a reduction, the loop of its combiner.
    InstructionLoop multiply = nullptr;  ///< For a reduction, `mul` in its type.
    Broadcaster broadcast = nullptr;
    std::array<tile::ValueId, 3> operands = {};  ///< Of an elementwise instruction.
    int reduction = 0;                           ///< A position in `reductions_`.
    std::int64_t count = 1;                      ///< Of elements.
    std::int64_t buffer = 0;                     ///< Where its tile lies in a frame's memory.
    /// The same for all blocks of a launch, and so computed once.
    bool is_invariant = false;
    /// Fused into the store or the sum that is its only use, so it need not be written to its
    /// buffer.
    bool is_deferred = false;
  };

  explicit TileProgram(tile::Function function);

  /// Runs all blocks, on all threads.
  void run(const tile::Launch& launch) const;

 private:
  class Frame;
  class RowBatch;

  TileProgram() = default;

  void plan(tile::Function function);
  void defer_values();
  std::vector<tile::ValueId> last_uses() const;
  void assign_buffers();
  void schedule();
  std::int64_t find_row_length() const;
  void run_rows(const tile::Launch& launch) const;

  tile::Function function_;
  std::vector<Step> steps_;
  std::vector<TileReduction> reductions_;
  /// The instructions that each block runs, in order.
  std::vector<tile::ValueId> schedule_;
  /// Links the schedule's position of each `loop` or `when` with that of its `end`, both ways.
  std::vector<int> partner_;
  std::int64_t buffer_bytes_ = 0;
  std::int64_t largest_count_ = granule;
  std::int64_t grain_ = 1;
  std::int64_t row_length_ = 0;  // 0 unless `RowBatch` can run the kernel.
};

}  // namespace weft::cpu
