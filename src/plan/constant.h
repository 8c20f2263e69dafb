#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/fork.h"
#include "core/tensor_arena.h"
#include "plan/graph.h"

namespace weft::plan {

/// The result of constant folding, such as a packed weight. It is computed from captured tensors,
/// or from the storages of other constants, and recomputed whenever one of those has changed.
class Constant {
 public:
  /// The constant that `steps` compute in `result`. Plans share one object if they have the same
  /// steps on the same captured tensors.
  static std::shared_ptr<Constant> shared(std::vector<Step> steps, const Tensor& result);

  /// Gives those that have no memory yet parts of one block, which lies on huge pages.
  static void allocate_together(const std::vector<std::shared_ptr<Constant>>& constants);

  /// It has data after the first `refresh`, and keeps its address.
  const std::shared_ptr<Storage>& storage() const { return storage_; }

  /// Any thread may call it. Gradients and autocasting must be off, and the constants that it reads
  /// must have been refreshed.
  void refresh();
  /// Whether `refresh` would compute it anew, if it does so for the constants in `stale`.
  bool is_stale(const Buffers& stale) const;

  /// Notes that an op has kept a handle to it, whose values must stay. Once it is stale, the plans
  /// that use it are made again, with a new constant.
  void note_kept() { is_kept_ = true; }
  bool is_kept() const { return is_kept_.load(std::memory_order_relaxed); }

 private:
  Constant(std::vector<Step> steps, Tensor result);

  /// The sum of the captured storages' version counters, which rises whenever one is written.
  std::uint64_t source_version() const;
  void compute() const;
  /// Lets the weight that it is the packed form of be evicted.
  void replace_source(const UnpinnedRead& source) const;

  std::vector<Step> steps_;
  Tensor result_;
  SmallVector<Buffer, 2> sources_;
  std::shared_ptr<Storage> storage_;
  LongMutex mutex_;
  std::atomic<std::uint64_t> computed_version_ = 0;
  std::atomic<bool> is_kept_ = false;
};

}  // namespace weft::plan
