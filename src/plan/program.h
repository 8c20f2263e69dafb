#pragma once

#include <memory>
#include <vector>

#include "plan/arena.h"
#include "plan/commit_point.h"
#include "plan/constant.h"
#include "plan/graph.h"

namespace weft::plan {

/// A graph after all passes. It never changes, so threads share it.
struct Program {
  explicit Program(Graph traced);

  /// Recomputes the folded constants whose captured tensors have changed.
  void refresh() const;
  /// Whether that would overwrite one that an op has kept a handle to.
  bool would_overwrite_kept_constant() const;
  std::int64_t constant_bytes() const;

  Graph graph;
  /// Each comes after those that it reads.
  std::vector<std::shared_ptr<Constant>> constants;
  ArenaLayout arena;
  CommitPoint commit{graph};
  /// The GPUs that its steps use.
  std::vector<Device> gpus;
};

}  // namespace weft::plan
