#include "plan/commit_point.h"

namespace weft::plan {

CommitPoint::CommitPoint(const Graph& graph) : step(graph.steps.size()) {
  Buffers inputs;
  for (const Tensor& input : graph.inputs) inputs.insert(buffer_of(input));
  for (std::size_t i = 0; i < graph.steps.size(); ++i) {
    const Traits traits = graph.steps[i].op->traits();
    const Tensors written = graph.steps[i].written();
    const bool only_draws = traits.random && written.size() == 1 && !graph.steps[i].out.empty();
    if (only_draws) continue;
    for (const Tensor& target : written) {
      if (!has_data(target) && !(traits.elementwise && inputs.contains(buffer_of(target))))
        continue;
      step = std::min(step, i);
      if (target.device().is_cpu()) largest_write = std::max(largest_write, target.numel());
    }
  }
}

}  // namespace weft::plan
