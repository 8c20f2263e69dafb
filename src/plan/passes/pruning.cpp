// Dead code elimination and common subexpression elimination.

#include <algorithm>

#include "core/fail.h"
#include "plan/passes/passes.h"

namespace weft::plan {

void drop_dead_steps(Graph& graph) {
  Buffers needed;
  for (const Tensor& output : graph.outputs) needed.insert(buffer_of(output));
  const auto is_needed = [&](const Tensor& tensor) { return needed.contains(buffer_of(tensor)); };
  for (std::size_t i = graph.steps.size(); i-- > 0;) {
    Step& step = graph.steps[i];
    if (step.is_pure() && !step.out.empty() && std::ranges::none_of(step.out, is_needed)) {
      step.op = nullptr;
      continue;
    }
    for (const Tensor& input : step.in) needed.insert(buffer_of(input));
  }
  erase_deleted_steps(graph);
}

void merge_common_steps(Graph& graph) {
  const Usage usage(graph);
  const auto is_private = [&](const Tensor& tensor) { return usage.is_private(buffer_of(tensor)); };
  std::unordered_map<Buffer, int> write_counts;
  std::unordered_map<std::string, Tensors> results;
  std::unordered_map<Buffer, Tensor> replacements;

  for (Step& step : graph.steps) {
    for (Tensor& input : step.in) {
      const auto found = replacements.find(buffer_of(input));
      if (found != replacements.end()) {
        input = tensor_on(impl_of(found->second).storage, input.spec());
      }
    }
    for (const Tensor& target : step.written()) ++write_counts[alias_set_of(target)];
    if (!step.is_pure() || !std::ranges::all_of(step.out, is_private)) continue;

    std::string key = step.signature();
    for (const Tensor& input : step.in) {
      if (!input.defined()) continue;
      key += fmt::format("{}#{}", static_cast<const void*>(buffer_of(input)),
                         write_counts[alias_set_of(input)]);
    }
    const auto [first, is_new] = results.try_emplace(std::move(key), step.out);
    if (is_new) continue;
    for (std::size_t i = 0; i < step.out.size(); ++i) {
      replacements[buffer_of(step.out[i])] = first->second[i];
    }
    step.op = nullptr;
  }
  erase_deleted_steps(graph);
}

}  // namespace weft::plan
