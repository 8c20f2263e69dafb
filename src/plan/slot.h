#pragma once

#include <memory>
#include <vector>

#include "core/recycler.h"
#include "plan/arguments.h"
#include "plan/program.h"
#include "plan/progress.h"
#include "plan/replays.h"

namespace weft::plan {

/// The CPU memory that slots may share, and borrow for one call at a time.
struct SharedScratch {
  std::shared_ptr<Recycler> arenas = std::make_shared<Recycler>();
  std::shared_ptr<Recycler> kernels = std::make_shared<Recycler>();
};

/// An execution context of a program, for one call at a time: its arenas, and every step's operands
/// as ready-made tensors in them.
///
/// An op that is not `pure` may keep a handle to an operand, whose values must then stay. If one
/// does, the slot leaves its arenas to that handle, and from then on allocates each step's outputs.
class Slot {
 public:
  /// The program must outlive it.
  explicit Slot(const Program& program, std::shared_ptr<const SharedScratch> shared = nullptr);

  /// Gives the graph's outputs, untracked. Without `submits`, the GPUs' last batches stay open for
  /// what follows, as they do after an eager op.
  Tensors run(const Bindings& inputs, bool submits = true);

  /// The GPU work of the last call, which may still be using the arenas.
  const Progress& progress() const { return progress_; }

 private:
  /// An operand whose memory or handle the plan would reuse, of an op that is not `pure`.
  struct WatchedOperand {
    std::int64_t count_handles() const {
      return operand->references + (is_rebound ? 0 : operand->storage.use_count());
    }

    const TensorImpl* operand;
    /// If so its memory belongs to the call, and views of it may be kept without harm.
    bool is_rebound;
    Constant* constant;  ///< Null unless it views a folded constant.
    std::int64_t handles_before = 0;
  };

  struct Call {
    const Step* step;
    Tensors in;
    Tensors out;
    Tensors written;  ///< The traced operands that it mutates, whose versions a replay advances.
    /// Its GPU, if its launches depend only on its operands' addresses and so may be replayed.
    gpu::Context* replay_context = nullptr;
    /// The positions of the call's inputs and outputs that its operands view.
    SmallVector<std::size_t, 4> bindings = {};
    std::vector<WatchedOperand> watched = {};
  };

  /// An operand that views an input or an output of the graph, and so is rebound in each run.
  struct ReboundOperand {
    Tensor operand;
    std::size_t binding;
    std::int64_t offset;
  };

  Tensor make_in_arena(const Spec& spec, std::int64_t bytes, ArenaLayout::Place where);
  /// Points the buffers of the arena at a block of `shared_`, which it returns.
  Allocation borrow_arena();
  Tensor place(const Tensor& traced);
  void watch_operands(Call& call, const BufferMap<Constant*>& constants) const;
  std::vector<Replays::Use> uses_of_bindings() const;
  Tensor bound(const Tensor& traced, const Bindings& bindings) const;
  /// Makes the rest of the run uncancellable if this call is past the commit point.
  void reach(std::size_t call) const;
  /// Runs the call's op, and notes whether it has kept an operand.
  void perform(Call& call);
  // These two stop after an op has kept an operand, and return how many calls are done.
  std::size_t run_calls(std::span<const Replays::Run> replayed);
  std::size_t run_and_record_calls(const Replays::Choice& choice);
  /// Runs the steps from `first` on with outputs in new memory, as eager calls have them.
  void run_without_arenas(std::size_t first, const Bindings& bindings);
  void unbind();

  const Program& program_;
  std::shared_ptr<const SharedScratch> shared_;  // If it is not null, there are no `arenas_`.
  std::vector<std::pair<Storage*, std::int64_t>> offsets_;  // Of the buffers in a borrowed arena.
  Tensors arenas_;
  BufferMap<Tensor> in_arena_;                            // As the step that produces it gives it.
  std::vector<std::vector<gpu::Address>> gpu_addresses_;  // Of the buffers in each GPU arena.
  BufferMap<std::size_t> binding_of_;
  Specs new_outputs_;
  std::vector<ReboundOperand> rebound_;
  // The storage of the `rebound_` operands between runs, so that a handle which a `pure` op has
  // wrongly kept gives an error when it is used.
  std::shared_ptr<Storage> no_data_ = std::make_shared<Storage>();
  std::vector<Call> calls_;
  std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>();
  std::unique_ptr<Replays> replays_;  // Null if no step can be replayed.
  bool has_kept_operand_ = false;
  Progress progress_;
};

}  // namespace weft::plan
