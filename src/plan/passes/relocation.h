#pragma once

#include "plan/graph.h"

namespace weft::plan {

/// Whether two tensors of one shape have the same strides, but for the axes of size 1.
bool has_same_layout(const Spec& a, const Spec& b);

/// A result that lies in another buffer or another memory layout than it was traced with.
struct Relocation {
  /// The view of `moved` that has the elements which `operand` views in `traced`. It is undefined
  /// if no strides give that, as when `operand` merges two axes that are no longer adjacent.
  Tensor translate(const Tensor& operand) const;

  Tensor traced;  ///< All of its buffer.
  Tensor moved;   ///< It has the same shape, and may have any strides.
};

}  // namespace weft::plan
