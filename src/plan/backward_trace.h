#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dispatch/history.h"
#include "plan/tracer.h"

namespace weft::plan {

/// The backward pass from some tracked results of a trace (the "roots") to its sources. It is
/// traced once, from all roots, and the pass from any subset of them is a slice of that trace.
///
/// A slice leaves out the gradient rules that no gradient reaches, as an eager pass does. Giving
/// the other roots zeros would not do: zero times infinity is NaN, and a rule may be missing.
class BackwardTrace {
 public:
  /// A flag for each root.
  using Roots = std::vector<bool>;

  BackwardTrace(Tracer& tracer, const Tensors& roots, const Tensors& sources);

  /// Which sources each root depends on.
  const Dependencies& dependencies() const { return dependencies_; }
  /// Those whose gradients reach no rule that failed to be traced.
  Roots differentiable_roots() const;

  /// The pass from the `used` roots, which must be differentiable or it throws. Its inputs are
  /// their gradients, and its outputs those of the sources, absent where none arrives. Its steps
  /// also read buffers of the forward pass.
  Graph slice(const Roots& used) const;

 private:
  friend class OwnershipWalk;
  class Builder;
  class Slicer;

  /// A gradient, and the position of the part that gives it.
  struct Flow {
    Tensor grad = {};
    std::size_t part = 0;
  };

  /// The steps of one node's gradient rule, of the addition of two gradients, or of the sum of
  /// those of slices. A part runs if any of its inputs arrives. The first parts are empty, and
  /// stand for the roots' gradients.
  struct Part {
    SmallVector<Flow, 2> inputs = {};
    std::vector<Step> steps = {};
    /// The result, if it is an addition.
    Tensor sum = {};
    /// A rule with several inputs is traced on a placeholder for each, which a slice binds to the
    /// gradient, or to zeros if that does not arrive.
    SmallVector<Tensor, 2> placeholders = {};
    /// The replay of a checkpoint, which any later rule may read, is in every slice.
    bool always_runs = false;
    /// Why the rule could not be traced.
    std::optional<std::string> failure = {};
  };

  Tensors seeds_;  // The placeholders for the roots' gradients.
  std::vector<Part> parts_;
  std::vector<Flow> results_;  // One for each source.
  Dependencies dependencies_;
};

}  // namespace weft::plan
