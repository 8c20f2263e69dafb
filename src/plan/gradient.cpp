#include "plan/gradient.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/grad_mode.h>
#include <weft/ops/elementwise.h>

#include "autograd/walk.h"
#include "core/fail.h"
#include "core/memory_pressure.h"
#include "dispatch/history.h"
#include "plan/slot.h"

namespace weft::plan {
namespace {

/// The op in the autograd node of a compiled call. Its inputs are the saved buffers, and then the
/// tracked inputs and tracked captured tensors.
class CompiledCall final : public Op {
 public:
  CompiledCall(std::shared_ptr<const Gradient> gradient, std::size_t saved_count)
      : gradient_(std::move(gradient)), saved_count_(saved_count) {}

  std::string_view name() const override { return "compiled function"; }
  Specs outputs(const Specs& /*in*/) const override { return {}; }

  Saved saved(Positions /*needs*/) const override {
    Saved kept;
    for (std::size_t i = 0; i < saved_count_; ++i) kept.inputs.add(i);
    return kept;
  }

  Tensors backward(const Backward& context) const override {
    if (is_grad_enabled() || Recording::current()) {
      fail(ErrorKind::unsupported,
           "the gradient of a compiled call cannot be differentiated or traced; take it inside the "
           "function that is compiled");
    }
    Tensors grads(saved_count_);
    grads.append(gradient_->backward({context.in.data(), saved_count_}, context.grads));
    return grads;
  }

 private:
  std::shared_ptr<const Gradient> gradient_;
  std::size_t saved_count_;
};

/// Finds what a backward graph needs saved: each buffer that it reads, but neither produces nor has
/// as an input. Each is appended whole, as a u8 tensor.
void add_buffers_needed_by(const Graph& graph, Tensors& needed) {
  Buffers known;
  for (const Tensor& input : graph.inputs) known.insert(buffer_of(input));
  for (const Tensor& earlier : needed) known.insert(buffer_of(earlier));
  const auto need = [&](const Tensor& operand) {
    if (!operand.defined() || !known.insert(buffer_of(operand)).second) return;
    const Spec bytes(DType::u8, {buffer_of(operand)->bytes}, operand.device());
    needed.push_back(tensor_on(impl_of(operand).storage, bytes));
  };
  for (const Step& step : graph.steps) {
    std::ranges::for_each(step.in, need);
    for (const Tensor& output : step.out) known.insert(buffer_of(output));
  }
  std::ranges::for_each(graph.outputs, need);
}

}  // namespace

Gradient::Gradient(Tracer& tracer, const Tensors& inputs, const Tensors& outputs, Graph& forward)
    : captures_(tracer.tracked_captures()) {
  Tensors sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto is_input = [&](const Tensor& other) { return other.is_same(inputs[i]); };
    if (is_tracked(inputs[i]) && std::ranges::none_of(sources, is_input)) {
      tracked_inputs_.push_back(i);
      sources.push_back(inputs[i]);
    }
  }
  sources.append(captures_);

  Tensors roots;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_tracked(outputs[i])) continue;
    tracked_outputs_.push_back(i);
    roots.push_back(outputs[i]);
    trace(tracer, {outputs[i]}, sources);
  }
  if (roots.size() > 1) trace(tracer, roots, sources);

  Tensors saved;
  for (const auto& pass : passes_) add_buffers_needed_by(pass->graph, saved);
  forward.outputs.append(saved);
  for (const auto& pass : passes_) {
    Graph& graph = pass->graph;
    for (const Tensor& each : saved) graph.changing.insert(buffer_of(each));
    Tensors all = saved;
    all.append(graph.inputs);
    graph.inputs = std::move(all);
  }
  for (std::size_t root = 0; root < roots.size(); ++root) {
    std::vector<bool>& dependencies = dependencies_.emplace_back(saved.size(), false);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      dependencies.push_back(passes_[root]->failure || passes_[root]->graph.outputs[i].defined());
    }
  }
}

void Gradient::trace(Tracer& tracer, const Tensors& roots, const Tensors& sources) {
  Pass& pass = *passes_.emplace_back(std::make_unique<Pass>());
  Graph& graph = pass.graph;
  for (const Tensor& root : roots) {
    graph.inputs.push_back(placeholder(root.spec().contiguous()));
    tracer.add_input(graph.inputs.back());
  }
  pass.failure = lasting_failure_of([&] {
    const Recording recording(tracer);
    const Autocast as_traced({});
    const WalkOptions options{.retain_graph = true, .create_graph = false, .stops_at_inputs = true};
    const WalkResult found = walk_back(roots, graph.inputs, &sources, options);
    for (const Tensor& grad : found.grads) graph.outputs.push_back(tracer.to_operand(grad));
  });
  graph.steps = tracer.take_steps();
  if (pass.failure) graph = {};
}

const Program& Gradient::Pass::program() const {
  if (failure) fail(ErrorKind::autograd, "a compiled function has no gradient here: {}", *failure);
  std::call_once(made, [&] { made_program = std::make_unique<Program>(graph); });
  return *made_program;
}

const Program* Gradient::program() const {
  return passes_.back()->failure ? nullptr : &passes_.back()->program();
}

void Gradient::record(const Tensors& inputs, const Tensors& outputs, const Tensors& saved) const {
  const auto op = std::make_shared<CompiledCall>(shared_from_this(), saved.size());
  Tensors in = saved;
  for (const std::size_t i : tracked_inputs_) in.push_back(inputs[i]);
  in.append(captures_);
  Tensors tracked;
  for (const std::size_t i : tracked_outputs_) tracked.push_back(outputs[i]);
  const OpScope scope(op->name());
  record_history(op, in, tracked);
  impl_of(tracked[0]).history->dependencies = &dependencies_;
}

Tensors Gradient::backward(std::span<const Tensor> saved, const Tensors& grads) const {
  const auto run = [&](const Pass& pass, const Tensors& seeds) {
    Bindings bindings;
    const auto bind = [&](const Tensor& tensor) {
      bindings.push_back({impl_of(tensor).storage, tensor.spec().offset * size_of(tensor.dtype())});
    };
    std::ranges::for_each(saved, bind);
    for (const Tensor& seed : seeds) bind(seed.contiguous());
    return retry_if_out_of_heap([&] { return Slot(pass.program()); }).run(bindings);
  };
  if (std::ranges::all_of(grads, &Tensor::defined)) return run(*passes_.back(), grads);

  Tensors totals(tracked_inputs_.size() + captures_.size());
  for (std::size_t root = 0; root < grads.size(); ++root) {
    if (!grads[root].defined()) continue;
    const Tensors parts = run(*passes_[root], {grads[root]});
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].defined()) totals[i] = totals[i].defined() ? totals[i] + parts[i] : parts[i];
    }
  }
  return totals;
}

}  // namespace weft::plan
