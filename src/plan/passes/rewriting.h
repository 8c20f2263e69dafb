// Replacing a step by the trace of one of its op's hooks, such as `Op::prepacked`.

#pragma once

#include <functional>
#include <vector>

#include "plan/graph.h"

namespace weft::plan {

/// The positions of the step's inputs that are among `constants`, or absent.
Positions constant_inputs(const Step& step, const Buffers& constants);

/// A traced subgraph: its steps, and the operands that hold its results.
struct Fragment {
  std::vector<Step> steps;
  Tensors results;
};

/// Traces `compute`, which may take the operands `in`. Errors and the steps name `caller`.
Fragment trace_fragment(const Tensors& in, const std::string& caller,
                        const std::function<Tensors()>& compute);

/// The fragment's steps, rewired to put their results in `out`, so that they can replace `traced`.
/// Throws if the results have other dtypes or shapes.
std::vector<Step> replacement_steps(const Step& traced, Fragment fragment, const Tensors& out);

/// A step that produces `to` as a copy of `from`. No other step may produce `to`.
Step copy_step(const Tensor& from, const Tensor& to, const std::string& caller);

}  // namespace weft::plan
