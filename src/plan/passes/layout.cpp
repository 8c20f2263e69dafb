// Keeps the images of a convolutional network in the channels-last layout.
//
// A step that is faster in that layout gives its result in a new, channels-last buffer, and later
// steps that can work in that layout read it from there and pass the layout on. Each such result is
// also copied to the buffer that was traced, for all other steps. Most of those copies have no
// reader, and are dropped at the end.

#include <algorithm>

#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

/// The same elements, broadcast to `dim` axes, with the second axis moved to the end.
Tensor with_channels_last(const Tensor& operand, int dim) {
  Spec spec = operand.spec();
  for (Shape* list : {&spec.shape, &spec.strides}) {
    while (std::ssize(*list) < dim) list->insert(list->begin(), 1);
    std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  }
  return tensor_on(impl_of(operand).storage, spec);
}

/// The inverse of `with_channels_last`.
Tensor with_channels_first(const Tensor& image) {
  Spec spec = image.spec();
  for (Shape* list : {&spec.shape, &spec.strides}) {
    std::rotate(list->begin() + 1, list->end() - 1, list->end());
  }
  return tensor_on(impl_of(image).storage, spec);
}

/// Whether it is elementwise, and so as good in one layout as in the other.
bool passes_any_layout(const Step& step) {
  return step.out.size() == 1 && formula_of(step) && !is_conversion(step);
}

ChannelsLast support_for_channels_last(const Step& step, const Buffers& constants) {
  if (!step.is_pure() || step.in.empty() || step.out.size() != 1 || step.out[0].dim() < 3 ||
      constants.contains(buffer_of(step.out[0]))) {
    return ChannelsLast::unsupported;
  }
  return step.op->channels_last(specs_of(step.in), constant_inputs(step, constants));
}

/// The steps that are faster with channels last, and that feed another such step or are fed by one,
/// directly or through steps that keep the layout. One that stands alone would lose more by
/// transposing its input and output than it gains.
std::unordered_set<const Step*> find_linked_steps(const Graph& graph, const Buffers& constants) {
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
    const ChannelsLast support = support_for_channels_last(step, constants);
    if (support == ChannelsLast::faster) {
      linked.insert(before.begin(), before.end());
      if (!before.empty()) linked.insert(&step);
      sources[buffer_of(step.out[0])] = {&step};
    } else if (!before.empty() && (support == ChannelsLast::supported || passes_any_layout(step))) {
      sources[buffer_of(step.out[0])] = std::move(before);
    }
  }
  return linked;
}

class LayoutRewriter {
 public:
  explicit LayoutRewriter(const Graph& graph)
      : usage_(graph),
        constants_(find_constants(graph)),
        linked_(find_linked_steps(graph, constants_)) {}

  void add(const Step& step) {
    if (linked_.contains(&step) ||
        (!step.in.empty() && has_copy(step.in[0]) &&
         support_for_channels_last(step, constants_) == ChannelsLast::supported)) {
      return add_in_channels_last(step);
    }
    const auto is_whole_image = [&](const Tensor& input) {
      return has_copy(input) && input.shape() == step.out[0].shape();
    };
    if (step.out.size() == 1 && std::ranges::any_of(step.in, is_whole_image) &&
        passes_any_layout(step)) {
      return add_elementwise(step);
    }
    Step& kept = steps_.emplace_back(step);
    // Sums are as fast in either layout.
    const std::optional<AxisReduction> reduction = reduction_of(step);
    if (reduction && (reduction->kind == AxisReduction::Kind::sum ||
                      reduction->kind == AxisReduction::Kind::mean)) {
      kept.in[0] = best_copy_of(step.in[0]);
    }
  }

  std::vector<Step> finish() { return std::move(steps_); }

 private:
  /// A traced result, and its copy with the same shape and its channels innermost.
  struct ChannelsLastCopy {
    Tensor traced;
    Tensor channels_last;
  };

  bool has_copy(const Tensor& operand) const {
    const auto found = copies_.find(buffer_of(operand));
    return found != copies_.end() && is_same_operand(found->second.traced, operand);
  }

  /// The operand's channels-last copy if it has one, and otherwise itself.
  Tensor best_copy_of(const Tensor& operand) const {
    return has_copy(operand) ? copies_.at(buffer_of(operand)).channels_last : operand;
  }

  static Tensor new_image_for(const Tensor& result) {
    return placeholder(with_channels_last(result, result.dim()).spec().contiguous());
  }

  void add_in_channels_last(const Step& step) {
    Tensors in = step.in;
    in[0] = best_copy_of(in[0]);
    Fragment fragment = trace_fragment(
        in, step.caller, [&] { return Tensors{step.op->in_channels_last(in).movedim(1, -1)}; });
    const Tensor image = new_image_for(step.out[0]);
    for (Step& each : replacement_steps(step, std::move(fragment), {image})) {
      steps_.push_back(std::move(each));
    }
    note_copy(step, image);
  }

  /// Runs an elementwise step on permuted operands. It is replaced by a `FusedMap` of its formula,
  /// since the op's own forward may rely on the traced shapes.
  void add_elementwise(const Step& step) {
    Step permuted = step;
    for (Tensor& input : permuted.in) {
      if (input.defined()) input = with_channels_last(best_copy_of(input), step.out[0].dim());
    }
    permuted.out = {new_image_for(step.out[0])};
    FormulaWriter writer;
    writer.add(permuted, *formula_of(step));
    steps_.push_back(writer.finish(permuted.out));
    note_copy(step, permuted.out[0]);
  }

  void note_copy(const Step& traced, const Tensor& image) {
    const Tensor& result = traced.out[0];
    const Tensor channels_last = with_channels_first(image);
    steps_.push_back(copy_step(channels_last, result, traced.caller));
    // An in-place write to the traced buffer would leave the channels-last copy stale.
    if (!usage_.is_written(buffer_of(result))) copies_[buffer_of(result)] = {result, channels_last};
  }

  const Usage usage_;
  const Buffers constants_;
  const std::unordered_set<const Step*> linked_;
  std::unordered_map<Buffer, ChannelsLastCopy> copies_;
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
