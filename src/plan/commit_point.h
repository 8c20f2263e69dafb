#pragma once

#include <cstddef>
#include <cstdint>

#include "plan/graph.h"

namespace weft::plan {

/// The step from which a call must run to its end, or it would leave state half updated, such as
/// the parameters in an optimizer's step.
///
/// It is the first step that writes a captured tensor, or that updates an input from its old value,
/// as `add_` does. Drawing random numbers is not one. Nor is a store into an input, as into a
/// decoder's KV cache, since the next call stores the same again.
struct CommitPoint {
  explicit CommitPoint(const Graph& graph);

  /// Its position, or the number of steps if there is none.
  std::size_t step;
  /// The elements of the largest CPU tensor that it, or a later step of its kind, writes.
  std::int64_t largest_write = 0;
};

}  // namespace weft::plan
