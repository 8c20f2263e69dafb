// Turning what an op's members compute into steps.

#pragma once

#include <functional>
#include <vector>

#include "plan/graph.h"

namespace weft::plan {

/// The positions of the step's inputs that are among `constants`, or absent.
Positions constant_inputs(const Step& step, const Buffers& constants);

/// Steps, and the operands in which they leave their results.
struct Fragment {
  std::vector<Step> steps;
  Tensors results;
};

/// Traces `compute`, which may take the operands `in`. Errors and the steps name `caller`.
Fragment trace_fragment(const Tensors& in, const std::string& caller,
                        const std::function<Tensors()>& compute);

/// The fragment's steps, changed so that they give `out` as their results, and stand for `traced`.
/// Throws if the results have other dtypes or shapes.
std::vector<Step> in_place_of(const Step& traced, Fragment fragment, const Tensors& out);

/// A step that copies `from` into `to`, which no other step gives.
Step copy_step(const Tensor& from, const Tensor& to, const std::string& caller);

}  // namespace weft::plan
