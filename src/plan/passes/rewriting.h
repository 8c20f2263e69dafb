// Replacing a step by the trace of one of its op's hooks, such as `Op::prepacked`.

#pragma once

#include <functional>
#include <map>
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

/// Throws unless the results of another form of `traced` have the dtypes and shapes of `out`.
void require_same_results(const Step& traced, const Tensors& results, const Tensors& out);

/// The fragment's steps, rewired to put their results in `out`, so that they can replace `traced`.
/// Throws if the results have other dtypes or shapes.
std::vector<Step> replacement_steps(const Step& traced, Fragment fragment, const Tensors& out);

/// Puts lists of steps in the place of the steps at those positions.
void splice_steps(Graph& graph, std::map<int, std::vector<Step>>& replacements);

/// A step that produces `to` as a copy of `from`. No other step may produce `to`.
Step copy_step(const Tensor& from, const Tensor& to, const std::string& caller);

}  // namespace weft::plan
