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
PointerSet<Step> find_linked_steps(const Graph& graph, const Buffers& constants) {
  PointerSet<Step> linked;
  // The faster steps, flagged, and those that keep the layout of their results.
  std::vector<std::pair<const Step*, bool>> carriers;
  Buffers carried;
  for (const Step& step : graph.steps) {
    const bool is_fed = std::ranges::any_of(
        step.in, [&](const Tensor& input) { return carried.contains(buffer_of(input)); });
    const ChannelsLast support = support_for_channels_last(step, constants);
    const bool is_faster = support == ChannelsLast::faster;
    if (is_faster && is_fed) linked.insert(&step);
    if (is_faster || (is_fed && (support == ChannelsLast::supported || passes_any_layout(step)))) {
      carriers.emplace_back(&step, is_faster);
      carried.insert(buffer_of(step.out[0]));
    }
  }
  Buffers feeding;  // Those that lead to a faster step.
  for (auto carrier = carriers.rbegin(); carrier != carriers.rend(); ++carrier) {
    const auto [step, is_faster] = *carrier;
    const bool feeds = feeding.contains(buffer_of(step->out[0]));
    if (is_faster && feeds) linked.insert(step);
    if (!is_faster && !feeds) continue;
    for (const Tensor& input : step->in) feeding.insert(buffer_of(input));
  }
  return linked;
}

class LayoutRewriter {
 public:
  explicit LayoutRewriter(const Graph& graph)
      : usage_(graph),
        constants_(find_constants(graph, usage_)),
        linked_(find_linked_steps(graph, constants_)) {}

  bool changes_anything() const { return !linked_.empty(); }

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
    const ChannelsLastCopy* copy = copies_.find(buffer_of(operand));
    return copy && is_same_operand(copy->traced, operand);
  }

  /// The operand's channels-last copy if it has one, and otherwise itself.
  Tensor best_copy_of(const Tensor& operand) const {
    return has_copy(operand) ? copies_.find(buffer_of(operand))->channels_last : operand;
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
    FormulaWriter writer(programs_);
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
  const PointerSet<Step> linked_;
  BufferMap<ChannelsLastCopy> copies_;
  MapPrograms programs_;
  std::vector<Step> steps_;
};

}  // namespace

void choose_layouts(Graph& graph) {
  LayoutRewriter rewriter(graph);
  if (!rewriter.changes_anything()) return;
  for (const Step& step : graph.steps) rewriter.add(step);
  graph.steps = rewriter.finish();
  drop_dead_steps(graph);
}

}  // namespace weft::plan
