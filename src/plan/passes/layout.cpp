// Chooses the memory layout of each intermediate result.
//
// A step may give its result in another layout than it was traced with, as a convolution does that
// is faster with its channels last. Later steps read that relocated result through other strides,
// and those that follow their input's layout pass it on. Only where a step cannot is the result
// copied to the buffer that was traced. A copy whose input has the wanted layout by then is
// dropped.
//
// Elementwise steps are also rewritten to run in the order of memory, and in the shape of the step
// that feeds them, which is what the fusion passes need.

#include <algorithm>

#include "core/layout.h"
#include "plan/passes/channels_last.h"
#include "plan/passes/fused_map.h"
#include "plan/passes/passes.h"
#include "plan/passes/relocation.h"
#include "plan/passes/rewriting.h"

namespace weft::plan {
namespace {

/// The same elements, broadcast to `shape`, with the axes of `order` alone and in that order.
Tensor with_axes_in_order(const Tensor& operand, const Shape& shape, const Shape& order) {
  const Shape strides = broadcast_strides(operand.spec(), shape);
  Spec spec = operand.spec();
  spec.shape.clear();
  spec.strides.clear();
  for (const std::int64_t axis : order) {
    spec.shape.push_back(shape[axis]);
    spec.strides.push_back(strides[axis]);
  }
  return tensor_on(impl_of(operand).storage, spec);
}

bool is_broadcast_to(const Tensor& operand, const Shape& shape) {
  const Shape strides = broadcast_strides(operand.spec(), shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] <= 0) return true;
  }
  return false;
}

/// Whether it reads one layout as fast as another.
bool takes_any_layout(const Step& step) {
  if (const std::optional<AxisReduction> reduction = reduction_of(step)) {
    return reduction->kind == AxisReduction::Kind::sum ||
           reduction->kind == AxisReduction::Kind::mean;
  }
  return is_known_as(step, KnownOp::Kind::copy) || is_known_as(step, KnownOp::Kind::concatenation);
}

class LayoutRewriter {
 public:
  explicit LayoutRewriter(const Graph& graph)
      : usage_(graph),
        constants_(find_constants(graph, usage_)),
        channels_last_(find_channels_last_steps(graph, constants_)) {
    steps_.reserve(graph.steps.size());
  }

  void add(Step& step) {
    const bool may_move = !step.out.empty() && step.out[0].numel() > 0 && step.is_pure() &&
                          !constants_.contains(buffer_of(step.out[0]));
    if (may_move) {
      traced_results_[buffer_of(step.out[0])] = step.out[0];
      const Tensors in = translated(step.in);
      if (step.out.size() == 1 &&
          (add_elementwise(step, in) || drop_copy(step, in) || add_in_channels_last(step, in))) {
        return;
      }
      if (add_following_layout(step, in)) return;
    }
    emit_after_copying_back(std::move(step));
  }

  std::vector<Step> finish() { return std::move(steps_); }

 private:
  /// The operands in their relocated results. One that has no view there stays as it was traced.
  Tensors translated(Tensors operands) const {
    for (Tensor& operand : operands) {
      const Relocation* relocation = relocations_.find(buffer_of(operand));
      Tensor moved = relocation ? relocation->translate(operand) : Tensor();
      if (moved.defined()) operand = std::move(moved);
    }
    return operands;
  }

  /// Makes sure that the operand's buffer has its values, in case it is that of a relocated result.
  void copy_back(const Tensor& operand, const std::string& caller) {
    const Relocation* relocation = relocations_.find(buffer_of(operand));
    if (relocation && !sources_.contains(buffer_of(operand)))
      emit(copy_step(relocation->moved, relocation->traced, caller));
  }

  void emit(Step step) {
    for (const Tensor& output : step.out) sources_[buffer_of(output)] = steps_.size();
    steps_.push_back(std::move(step));
  }

  void emit_after_copying_back(Step step) {
    for (const Tensor& input : step.in) copy_back(input, step.caller);
    emit(std::move(step));
  }

  void relocate(const Tensor& traced, const Tensor& moved, const std::string& caller) {
    const Buffer buffer = buffer_of(traced);
    // An in-place write to either buffer would leave the other stale.
    const bool may_be_read = !usage_.is_written(buffer) && sources_.contains(buffer_of(moved)) &&
                             !usage_.is_written(buffer_of(moved));
    if (may_be_read) relocations_[buffer] = {traced, moved};
    if (!may_be_read || usage_.is_output(buffer))
      emit_after_copying_back(copy_step(moved, traced, caller));
  }

  /// The position in `steps_` of the step that gives the operand, or -1.
  std::int64_t source_of(const Tensor& operand) const {
    const std::size_t* source = sources_.find(buffer_of(operand));
    return source ? static_cast<std::int64_t>(*source) : -1;
  }

  bool drop_copy(const Step& step, const Tensors& in) {
    const Tensor& result = step.out[0];
    if (in.size() != 1 || source_of(in[0]) < 0 || !usage_.is_private(buffer_of(result)) ||
        usage_.is_written(buffer_of(in[0])) || !is_known_as(step, KnownOp::Kind::copy)) {
      return false;
    }
    // A copy of a transposing view is kept, since its readers were promised the other layout.
    const Relocation* relocation = relocations_.find(buffer_of(step.in[0]));
    const Tensor* whole = relocation ? &relocation->moved : traced_results_.find(buffer_of(in[0]));
    if (!(whole && is_same_operand(*whole, in[0])) && !has_same_layout(in[0].spec(), result.spec()))
      return false;
    relocate(result, in[0], step.caller);
    return true;
  }

  bool add_in_channels_last(const Step& step, const Tensors& in) {
    const auto gains_from_input = [&] {
      return std::ranges::any_of(in, has_channels_innermost) &&
             !has_channels_innermost(step.out[0]) &&
             support_for_channels_last(step, constants_) != ChannelsLast::unsupported;
    };
    if (!channels_last_.contains(&step) && !gains_from_input()) return false;
    const Tensor& traced = step.out[0];
    Fragment fragment =
        trace_fragment(in, step.caller, [&] { return Tensors{step.op->in_channels_last(in)}; });
    require_same_results(step, fragment.results, step.out);
    const Tensor image = fragment.results[0];
    const bool is_as_traced = has_same_layout(image.spec(), traced.spec());
    if (is_as_traced) fragment.steps = replacement_steps(step, fragment, step.out);
    for (Step& each : fragment.steps) {
      if (!each.out.empty() && buffer_of(each.out[0]) == buffer_of(image)) each.parts = step.parts;
      emit_after_copying_back(std::move(each));
    }
    if (!is_as_traced) relocate(traced, image, step.caller);
    return true;
  }

  /// The elementwise step's operand that is not broadcast and is produced last, or null.
  const Tensor* newest_whole_operand(const Tensors& in, const Shape& shape) const {
    const Tensor* newest = nullptr;
    for (const Tensor& input : in) {
      if (!input.defined() || source_of(input) < 0 || is_broadcast_to(input, shape)) continue;
      if (!newest || source_of(input) > source_of(*newest)) newest = &input;
    }
    return newest;
  }

  /// The result of the step that gives `operand`, if `operand` is all of it in another shape and
  /// the two steps could be fused. Otherwise null.
  const Tensor* fusable_result_behind(const Tensor& operand, const Tensor& traced) const {
    const Step& producer = steps_[source_of(operand)];
    const Traits traits = producer.op->traits();
    const Tensor& result = producer.out[0];
    const bool fuses = traits.cpu_epilogue || traits.portable_epilogue || traits.elementwise;
    const bool is_whole = buffer_of(result) == buffer_of(operand) && result.is_contiguous() &&
                          result.numel() == operand.numel() && result.dtype() == operand.dtype();
    const bool is_reshaped = !is_same_operand(result, operand) && is_dense(operand.spec());
    const bool is_only_reader = usage_.users(buffer_of(traced)) == 1;
    return fuses && is_whole && (!is_reshaped || is_only_reader || is_moved(operand, traced))
               ? &result
               : nullptr;
  }

  static bool is_moved(const Tensor& operand, const Tensor& traced) {
    return buffer_of(operand) != buffer_of(traced);
  }

  /// It becomes a `FusedMap`, since the op's own forward may rely on the traced shapes.
  bool add_elementwise(Step& step, const Tensors& in) {
    const Tensor traced = step.out[0];
    const Shape& shape = traced.shape();
    const bool has_moved = !std::ranges::equal(in, step.in, {}, buffer_of, buffer_of);
    const Tensor* newest = newest_whole_operand_if_elementwise(step, in);
    const Tensor* fed =
        newest ? fusable_result_behind(*newest, step.in[newest - in.data()]) : nullptr;
    const bool is_reshaped = fed && !is_same_operand(*fed, *newest);
    if (!has_moved && !is_reshaped && traced.is_contiguous()) return false;
    const std::optional<Formula> formula = formula_in_any_layout(step);
    if (!formula) return false;

    Spec layout = traced.spec();
    if (newest && has_moved && !usage_.is_written(buffer_of(traced))) {
      layout.strides = broadcast_strides(newest->spec(), shape);
      layout = in_order_of(layout, traced.dtype());
      layout.device = traced.device();
    }
    const bool stays = has_same_layout(layout, traced.spec());
    const Tensor result = stays ? traced : placeholder(layout);
    const Shape order = axes_in_memory(layout);

    Step ordered = step;
    ordered.in = in;
    for (Tensor& input : ordered.in) {
      if (input.defined()) input = with_axes_in_order(input, shape, order);
    }
    Shape run_shape = with_axes_in_order(result, shape, order).shape();
    if (fed && reshape_all(ordered.in, fed->shape())) run_shape = fed->shape();
    for (Tensor& input : ordered.in) {
      if (input.defined()) input = in_plain_form(input);
    }
    ordered.out = {
        tensor_on(impl_of(result).storage, Spec(traced.dtype(), run_shape, traced.device()))};
    FormulaWriter writer;
    writer.add(ordered, *formula);
    emit_after_copying_back(writer.finish(ordered.out));
    if (!stays) relocate(traced, result, step.caller);
    return true;
  }

  const Tensor* newest_whole_operand_if_elementwise(const Step& step, const Tensors& in) const {
    const auto broadcasts = [&](const Tensor& input) {
      return !input.defined() || broadcasts_to(input.shape(), step.out[0].shape());
    };
    return std::ranges::all_of(in, broadcasts) ? newest_whole_operand(in, step.out[0].shape())
                                               : nullptr;
  }

  /// All axes from the outermost to the innermost. Those of size 1 come first, unless the layout is
  /// contiguous.
  static Shape axes_in_memory(const Spec& layout) {
    Shape order;
    for (int axis = 0; axis < layout.dim(); ++axis) {
      if (layout.shape[axis] == 1 || layout.is_contiguous()) order.push_back(axis);
    }
    if (!layout.is_contiguous()) order.append(axes_by_stride(layout));
    return order;
  }

  /// False, with nothing changed, if some operand has no view of that shape.
  static bool reshape_all(Tensors& operands, const Shape& shape) {
    Tensors reshaped = operands;
    for (Tensor& operand : reshaped) {
      if (!operand.defined()) continue;
      operand = viewed_as(operand, shape);
      if (!operand.defined()) return false;
    }
    operands = std::move(reshaped);
    return true;
  }

  /// With its broadcast axes of size 1, and if it is then contiguous with the usual strides, so
  /// that equal operands have equal specs.
  static Tensor in_plain_form(const Tensor& operand) {
    Spec spec = operand.spec();
    for (int axis = 0; axis < spec.dim(); ++axis) {
      if (spec.strides[axis] == 0) spec.shape[axis] = 1;
    }
    if (spec.is_contiguous()) spec.strides = spec.contiguous().strides;
    return tensor_on(impl_of(operand).storage, spec);
  }

  /// For any other op, whose own rule tells what it makes of relocated inputs.
  bool add_following_layout(const Step& step, const Tensors& in) {
    const Positions contiguous = step.op->traits().contiguous;
    bool has_moved = false;
    bool suits = true;
    for (std::size_t i = 0; i < in.size(); ++i) {
      if (!is_moved(in[i], step.in[i])) continue;
      if (contiguous.contains(i) && !in[i].is_contiguous()) return false;
      has_moved = true;
      suits = suits && (in[i].is_contiguous() || in[i].stride(-1) == 1 ||
                        has_same_layout(in[i].spec(), step.in[i].spec()) ||
                        (step.in[i].stride(-1) != 1 && is_known_as(step, KnownOp::Kind::matmul)));
    }
    if (!has_moved) return false;
    Specs specs = specs_of(in);
    for (std::size_t i = 0; i < in.size(); ++i) {
      if (specs[i] && contiguous.contains(i) && !in[i].is_contiguous())
        specs[i] = specs[i].contiguous();
    }
    Step moved = step;
    moved.in = in;
    const Specs results = step.op->outputs(specs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      Spec spec = results[i];
      spec.device = step.out[i].device();
      if (spec.offset != 0 || !is_dense(spec)) spec = spec.contiguous();
      if (spec.numel() == 0 || has_same_layout(spec, step.out[i].spec())) continue;
      moved.out[i] = placeholder(spec);
      suits = true;
    }
    if (!suits && !takes_any_layout(step)) return false;
    emit_after_copying_back(moved);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_moved(moved.out[i], step.out[i])) relocate(step.out[i], moved.out[i], step.caller);
    }
    return true;
  }

  const Usage usage_;
  const Buffers constants_;
  const PointerSet<Step> channels_last_;
  BufferMap<Relocation> relocations_;  // By traced buffer.
  BufferMap<Tensor> traced_results_;
  BufferMap<std::size_t> sources_;  // The position in `steps_` of each buffer's producer.
  std::vector<Step> steps_;
};

}  // namespace

void choose_layouts(Graph& graph) {
  LayoutRewriter rewriter(graph);
  for (Step& step : graph.steps) rewriter.add(step);
  graph.steps = rewriter.finish();
  drop_dead_steps(graph);
}

}  // namespace weft::plan
