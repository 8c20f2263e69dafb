#pragma once

#include <weft/tensor.h>

namespace weft {

struct WalkOptions {
  bool retain_graph;
  bool create_graph;
};

/// Tensors and their gradients, position by position.
struct WalkResult {
  Tensors inputs;
  /// Undefined where the outputs do not depend on the input.
  Tensors grads;
};

/// Carries `seeds`, the gradients of the tracked `outputs`, back to `inputs`. If that is null, the
/// inputs are all the leaves that the walk reaches.
WalkResult walk_back(const Tensors& outputs, const Tensors& seeds, const Tensors* inputs,
                     WalkOptions options);

}  // namespace weft
