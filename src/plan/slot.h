#pragma once

#include <memory>
#include <vector>

#include "core/recycler.h"
#include "gpu/replay.h"
#include "plan/arguments.h"
#include "plan/program.h"
#include "plan/progress.h"

namespace weft::plan {

/// The memory for one call of a program at a time, and its steps' operands laid out in it.
class Slot {
 public:
  /// The program must outlive it.
  explicit Slot(const Program& program);

  /// Gives the graph's outputs, untracked.
  Tensors run(const Bindings& inputs);

  /// Of the last call.
  const Progress& progress() const { return progress_; }

 private:
  struct Call {
    const Step* step;
    Tensors in;
    Tensors out;
    Tensors written;  ///< As they were traced.
    /// The GPU on which its launches are the same each time, if there is one.
    gpu::Context* steady_on = nullptr;
    /// Stands for this call and the `covered - 1` after it.
    std::unique_ptr<gpu::Replay> replay = nullptr;
    std::size_t covered = 1;
  };

  /// An operand that lies in an input or an output, and so elsewhere in each call.
  struct Moving {
    Tensor operand;
    std::size_t binding;
    std::int64_t offset;
  };

  Tensor place(const Tensor& traced);
  Tensor bound(const Tensor& traced, const Bindings& bindings) const;
  void run_calls();
  void run_and_record_calls();
  void unbind();

  const Program& program_;
  Tensors arenas_;
  std::unordered_map<Buffer, std::shared_ptr<Storage>> in_arena_;
  std::vector<std::vector<gpu::Address>> gpu_addresses_;  // Of those, per arena.
  std::unordered_map<Buffer, std::size_t> binding_of_;
  Specs new_outputs_;
  std::vector<Moving> moving_;
  // Their storage between calls, in case an op has kept a handle.
  std::shared_ptr<Storage> no_data_ = std::make_shared<Storage>();
  std::vector<Call> calls_;
  std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>();
  std::int64_t runs_ = 0;
  Progress progress_;
};

}  // namespace weft::plan
