#pragma once

#include <utility>
#include <vector>

#include "dispatch/history.h"
#include "ops/spatial/window.h"

namespace weft {

/// The gradient of a slice is mostly zeros, and a loop over `x[:, t]` would take quadratic time to
/// add those up. So the slices of a tensor wait, until they have as many elements as it has.
class SliceGradients {
 public:
  static bool is_slice(const Node& node) { return dynamic_cast<const Window*>(node.op.get()); }

  /// Takes the gradient of the output of a slice's node. Returns whether `take` is due.
  bool add(const Node& node, const Tensor& grad) {
    whole_ = &node.input_specs[0];
    windows_.push_back(static_cast<const Window&>(*node.op));
    grads_.push_back(grad);
    elements_ += grad.numel();
    return elements_ >= whole_->numel();
  }

  /// Their sum, or nothing if none is waiting.
  Tensor take() {
    if (windows_.empty()) return {};
    elements_ = 0;
    return sum_of_windows(*whole_, std::exchange(windows_, {}), std::exchange(grads_, {}));
  }

 private:
  const Spec* whole_ = nullptr;
  std::vector<Window> windows_;
  Tensors grads_;
  std::int64_t elements_ = 0;
};

}  // namespace weft
