// One layout across a convolutional network. An image that a convolution gives with its channels
// last is the twin of the traced one. Steps that can work on twins do, and give twins in turn. Each
// is also copied to the traced layout for the others, and most of those copies are dead.

#include <algorithm>

#include <weft/grad_mode.h>

#include "plan/passes/channels_last_ops.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"
#include "plan/tracer.h"

namespace weft::plan {
namespace {

/// The same elements, broadcast to so many axes, with the second axis last.
Tensor with_channels_last(const Tensor& operand, int dim) {
  Spec spec = operand.spec();
  for (Shape* list : {&spec.shape, &spec.strides}) {
    while (std::ssize(*list) < dim) list->insert(list->begin(), 1);
    std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  }
  return tensor_on(impl_of(operand).storage, spec);
}

Tensor with_channels_first(const Tensor& twin) {
  Spec spec = twin.spec();
  for (Shape* list : {&spec.shape, &spec.strides}) {
    std::rotate(list->begin() + 1, list->end() - 1, list->end());
  }
  return tensor_on(impl_of(twin).storage, spec);
}

bool is_map(const Step& step) {
  return step.out.size() == 1 && !step.is_built_in("copy") && formula_of(step);
}

/// The convolutions that feed another or are fed by one, through steps that can work on twins. One
/// that stands alone would lose more by two transpositions than it gains.
std::unordered_set<const Step*> find_linked_convolutions(const Graph& graph) {
  const Buffers constants = find_constants(graph);
  std::unordered_set<const Step*> linked;
  std::unordered_map<Buffer, std::vector<const Step*>> sources;
  for (const Step& step : graph.steps) {
    std::vector<const Step*> before;
    for (const Tensor& input : step.in) {
      const auto found = sources.find(buffer_of(input));
      if (found == sources.end()) continue;
      for (const Step* source : found->second) {
        if (std::ranges::find(before, source) == before.end()) before.push_back(source);
      }
    }
    if (can_convolve_channels_last(step) && constants.contains(buffer_of(step.in[1])) &&
        !constants.contains(buffer_of(step.out[0]))) {
      linked.insert(before.begin(), before.end());
      if (!before.empty()) linked.insert(&step);
      sources[buffer_of(step.out[0])] = {&step};
    } else if (!before.empty() && (is_map(step) || can_pool_channels_last(step))) {
      sources[buffer_of(step.out[0])] = std::move(before);
    }
  }
  return linked;
}

class LayoutRewriter {
 public:
  explicit LayoutRewriter(const Graph& graph)
      : usage_(graph), linked_(find_linked_convolutions(graph)) {}

  void add(const Step& step) {
    const auto has_twin = [&](const Tensor& input) {
      return twin_of(input).defined() && input.shape() == step.out[0].shape();
    };
    if (linked_.contains(&step)) return add_convolution(step);
    if (can_pool_channels_last(step) && twin_of(step.in[0]).defined()) {
      return add_giving_twin(step, pooled_channels_last(step, twin_of(step.in[0])));
    }
    Step changed = step;
    if (is_map(step) && std::ranges::any_of(step.in, has_twin)) {
      for (Tensor& input : changed.in) {
        if (input.defined()) input = with_channels_last(in_twin(input), step.out[0].dim());
      }
      return add_giving_twin(step, std::move(changed));
    }
    // These are as fast in either layout.
    if (step.is_built_in("mean") || step.is_built_in("sum")) changed.in[0] = in_twin(step.in[0]);
    steps_.push_back(std::move(changed));
  }

  std::vector<Step> finish() { return std::move(steps_); }

 private:
  struct Twins {
    Tensor traced;
    Tensor twin;
  };

  Tensor twin_of(const Tensor& operand) const {
    const auto found = twins_.find(buffer_of(operand));
    const bool is_whole = found != twins_.end() && is_same_operand(found->second.traced, operand);
    return is_whole ? found->second.twin : Tensor();
  }

  /// The operand as a view of its twin, if it has one.
  Tensor in_twin(const Tensor& operand) const {
    const Tensor twin = twin_of(operand);
    return twin.defined() ? with_channels_first(twin) : operand;
  }

  /// Adds a step that copies `from` to contiguous memory.
  Step& add_copy(const Tensor& from, const std::string& caller) {
    Tracer tracer;
    tracer.add_input(from);
    const Recording recording(tracer);
    const NoGrad no_grad;
    from.clone();
    Step& copy = steps_.emplace_back(std::move(tracer.take_steps()[0]));
    copy.caller = caller;
    return copy;
  }

  void add_convolution(const Step& step) {
    const Tensor input = in_twin(step.in[0]);
    Tensor image = with_channels_last(input, input.dim());
    const bool stays_first = !image.is_contiguous() && can_read_channels_first(step);
    if (!stays_first && !image.is_contiguous()) image = add_copy(image, step.caller).out[0];
    std::vector<Step> made =
        convolved_channels_last(step, stays_first ? input : image, !stays_first);
    steps_.insert(steps_.end(), made.begin(), made.end() - 1);
    add_giving_twin(step, std::move(made.back()));
  }

  void add_giving_twin(const Step& traced, Step changed) {
    const Tensor& result = traced.out[0];
    const Tensor twin = placeholder(with_channels_last(result, result.dim()).spec().contiguous());
    changed.out = {twin};
    steps_.push_back(std::move(changed));
    add_copy(with_channels_first(twin), traced.caller).out = {result};
    if (!usage_.is_written(buffer_of(result))) twins_[buffer_of(result)] = {result, twin};
  }

  const Usage usage_;
  const std::unordered_set<const Step*> linked_;
  std::unordered_map<Buffer, Twins> twins_;
  std::vector<Step> steps_;
};

}  // namespace

void choose_layouts(Graph& graph) {
  LayoutRewriter rewriter(graph);
  for (const Step& step : graph.steps) rewriter.add(step);
  graph.steps = rewriter.finish();
  drop_dead_steps(graph);
}

}  // namespace weft::plan
