#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/fork.h"
#include "plan/graph.h"

namespace weft::plan {

/// The result of constant folding, such as a packed weight. It is computed from captured tensors,
/// or from the storages of other constants, and recomputed whenever one of those has changed.
class Constant {
 public:
  /// The constant that `steps` compute in `result`. Plans share one object if they have the same
  /// steps on the same captured tensors.
  static std::shared_ptr<Constant> shared(std::vector<Step> steps, const Tensor& result);

  /// It has data after the first `refresh`, and keeps its address.
  const std::shared_ptr<Storage>& storage() const { return storage_; }

  /// Any thread may call it. Gradients and autocasting must be off, and the constants that it reads
  /// must have been refreshed.
  void refresh();

 private:
  Constant(std::vector<Step> steps, Tensor result);

  /// The sum of the captured storages' version counters, which rises whenever one is written.
  std::uint64_t source_version() const;
  void compute() const;

  std::vector<Step> steps_;
  Tensor result_;
  SmallVector<Buffer, 2> sources_;
  std::shared_ptr<Storage> storage_;
  LongMutex mutex_;
  std::atomic<std::uint64_t> computed_version_ = 0;
};

}  // namespace weft::plan
