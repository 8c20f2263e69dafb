#pragma once

#include <span>
#include <vector>

#include <weft/tensor.h>

#include "cpu/elementwise/chain.h"
#include "cpu/elementwise/instruction_loops.h"
#include "tile/ir.h"

namespace weft::cpu {

/// An elementwise function, lowered for the block interpreter.
///
/// Each instruction runs as one SIMD loop over a block of elements that stays in the L1 cache, so
/// the cost of interpreting is shared by hundreds of elements, and memory is passed through once
/// however long the function is. A function on f32 alone runs on each block as one `Chain`.
class ElementLoop {
 public:
  explicit ElementLoop(tile::Function function);

  const tile::Function& function() const { return function_; }

  /// Computes `out`, tensors of one shape, from the arguments: `in[i]` broadcast to that shape, or
  /// `numbers[i]` where it is undefined. Dtypes are converted on the way in and out. An output may
  /// be an input, but must not overlap one in any other way.
  void run(const Tensors& in, std::span<const Scalar> numbers, std::span<const Tensor> out) const;

  /// `count` rows of `length` elements. `first` and `stride` count elements in row-major order.
  struct Rows {
    std::int64_t first;
    std::int64_t count;
    std::int64_t length;
    std::int64_t stride;
  };

  /// The same for only these elements of one output, on the calling thread.
  void run_rows(const Tensors& in, std::span<const Scalar> numbers, const Tensor& out,
                Rows rows) const;

 private:
  class Frame;

  struct Step {
    Broadcaster broadcast = nullptr;
    int buffer = 0;   ///< Which block buffer holds the value, unless it is uniform.
    int output = -1;  ///< The output whose memory the instruction may write directly.
  };

  void assign_buffers();
  void run_in_order(const Tensors& in, std::span<const Scalar> numbers,
                    std::span<const Tensor> out) const;
  /// The fast path for a single instruction whose tensors need no conversion, and have rows that
  /// are contiguous or broadcast. Returns false, with nothing done, for any other operands.
  bool run_directly(const Tensors& in, std::span<const Scalar> numbers, const Tensor& out) const;

  tile::Function function_;
  // One of each per instruction.
  std::vector<Step> steps_;
  std::vector<InstructionLoop> loops_;
  std::vector<tile::ValueId> sources_;         // The parameters and constants.
  std::vector<tile::ValueId> computed_;        // All other values.
  std::vector<tile::ValueId> first_computed_;  // Those that are computed from sources alone.
  Chain whole_chain_;                          // Of all computed values, if a chain can run them.
  bool is_one_instruction_ = false;
  int buffer_count_ = 0;
  int element_size_ = 1;  // Of the widest type.
  std::int64_t block_size_ = 0;
  std::int64_t grain_ = 0;
};

}  // namespace weft::cpu
