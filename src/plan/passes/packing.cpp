// Batch norm folding and weight packing. Both split off work that depends only on constants, which
// constant folding then does once instead of in each call.

#include <algorithm>
#include <map>

#include "plan/passes/passes.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

/// Replaces `producer` followed by `affine`, such as a convolution and a batch norm: steps that
/// fold the scale and shift into the weights, and then `producer` on those. Empty if either op
/// declines.
std::vector<Step> with_affine_folded(const Step& producer, const Step& affine,
                                     const Buffers& constants) {
  Tensors taken = producer.in;
  taken.append(std::span(affine.in.data(), affine.in.size()).subspan(1));
  Fragment fragment = trace_fragment(taken, producer.caller, [&] {
    const std::optional<ChannelAffine> factors = affine.op->channel_affine(affine.in);
    if (!factors) return Tensors();
    return producer.op->fold_affine(producer.in, constant_inputs(producer, constants), *factors);
  });
  if (fragment.results.empty()) return {};
  Step merged = producer;
  merged.in = fragment.results;
  merged.out = affine.out;
  merged.parts.insert(merged.parts.end(), affine.parts.begin(), affine.parts.end());
  fragment.steps.push_back(std::move(merged));
  return std::move(fragment.steps);
}

}  // namespace

void fold_channel_affines(Graph& graph) {
  const Usage usage(graph);
  const Buffers constants = find_constants(graph, usage);
  const auto is_constant = [&](const Tensor& input) {
    return !input.defined() || constants.contains(buffer_of(input));
  };
  const auto has_one_pure_result = [](const Step& step) {
    return step.is_pure() && step.out.size() == 1;
  };
  // For each merged step's position, the steps that make its weights and must come before it.
  std::map<int, std::vector<Step>> preludes;
  int last_write = -1;
  for (int position = 0; position < std::ssize(graph.steps); ++position) {
    Step& step = graph.steps[position];
    if (!step.written().empty()) last_write = position;
    if (!has_one_pure_result(step) || step.in.size() < 2 ||
        !std::all_of(step.in.begin() + 1, step.in.end(), is_constant)) {
      continue;
    }
    // The merged step runs at this step's place, so no step between the two may write anything.
    const int source = usage.sole_producer(step.in[0]);
    if (source <= last_write || preludes.contains(source)) continue;
    Step& producer = graph.steps[source];
    if (!has_one_pure_result(producer) || producer.out[0].spec() != step.out[0].spec()) continue;
    std::vector<Step> merged = with_affine_folded(producer, step, constants);
    if (merged.empty()) continue;
    producer.op = nullptr;
    step = std::move(merged.back());
    merged.pop_back();
    if (!merged.empty()) preludes[position] = std::move(merged);
  }
  if (preludes.empty()) return erase_deleted_steps(graph);
  for (auto& [position, steps] : preludes) steps.push_back(std::move(graph.steps[position]));
  splice_steps(graph, preludes);
  drop_dead_steps(graph);
}

void pack_weights(Graph& graph) {
  const Buffers constants = find_constants(graph, Usage(graph));
  const auto is_constant = [&](const Tensor& each) { return constants.contains(buffer_of(each)); };
  std::vector<Step> steps;
  steps.reserve(2 * graph.steps.size());
  for (Step& step : graph.steps) {
    Fragment packed;
    if (step.is_pure() && std::ranges::any_of(step.in, is_constant) &&
        std::ranges::none_of(step.out, is_constant)) {
      packed = trace_fragment(step.in, step.caller, [&] {
        return step.op->prepacked(step.in, constant_inputs(step, constants));
      });
    }
    if (packed.results.empty()) {
      steps.push_back(std::move(step));
      continue;
    }
    for (Step& each : replacement_steps(step, std::move(packed), step.out)) {
      steps.push_back(std::move(each));
    }
  }
  graph.steps = std::move(steps);
}

}  // namespace weft::plan
