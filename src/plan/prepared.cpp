#include "plan/prepared.h"

#include <algorithm>

#include <weft/autocast.h>
#include <weft/grad_mode.h>

#include "autograd/walk.h"
#include "core/fail.h"
#include "dispatch/history.h"

namespace weft::plan {
namespace {

/// The node of one call. Its inputs are the saved buffers, and then the tracked tensors.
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
    const std::optional<Program>& program = gradient_->program;
    if (!program) {
      fail(ErrorKind::autograd, "a compiled function has no gradient here: {}", gradient_->failure);
    }
    if (is_grad_enabled() || Recording::current()) {
      fail(ErrorKind::unsupported,
           "the gradient of a compiled call cannot be differentiated or traced; take it inside the "
           "function that is compiled");
    }
    Bindings bindings;
    const auto bind = [&](const Tensor& tensor) {
      bindings.push_back({impl_of(tensor).storage, tensor.spec().offset * size_of(tensor.dtype())});
    };
    for (std::size_t i = 0; i < saved_count_; ++i) bind(context.in[i]);
    for (const Tensor& grad : context.grads) bind(grad.contiguous());
    Tensors grads(saved_count_);
    grads.append(Slot(*program).run(bindings));
    return grads;
  }

 private:
  std::shared_ptr<const Gradient> gradient_;
  std::size_t saved_count_;
};

/// All bytes of each buffer that `graph` reads and neither makes nor takes as an input.
Tensors buffers_needed_by(const Graph& graph) {
  Buffers known;
  for (const Tensor& input : graph.inputs) known.insert(buffer_of(input));
  Tensors needed;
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
  return needed;
}

/// Traces the backward pass, and adds what it needs saved to the outputs of `forward`.
std::shared_ptr<const Gradient> trace_gradient(Tracer& tracer, const Tensors& inputs,
                                               const Tensors& outputs, Graph& forward) {
  const auto gradient = std::make_shared<Gradient>();
  Graph graph;
  Tensors roots;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined() || !outputs[i].requires_grad()) continue;
    gradient->tracked_outputs.push_back(i);
    roots.push_back(outputs[i]);
    graph.inputs.push_back(placeholder(outputs[i].spec().contiguous()));
    tracer.add_input(graph.inputs.back());
  }
  if (roots.empty()) return nullptr;

  Tensors sources;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto is_input = [&](const Tensor& other) { return other.is_same(inputs[i]); };
    if (inputs[i].defined() && inputs[i].requires_grad() &&
        std::ranges::none_of(sources, is_input)) {
      gradient->tracked_inputs.push_back(i);
      sources.push_back(inputs[i]);
    }
  }
  gradient->captures = tracer.tracked_captures();
  sources.append(gradient->captures);

  try {
    const Recording recording(tracer);
    const Autocast as_traced({});
    const WalkOptions options{.retain_graph = true, .create_graph = false, .stops_at_inputs = true};
    const WalkResult found = walk_back(roots, graph.inputs, &sources, options);
    for (const Tensor& grad : found.grads) graph.outputs.push_back(tracer.admit(grad));
  } catch (const std::exception& error) {
    gradient->failure = error.what();
    return gradient;
  }
  graph.steps = tracer.take_steps();
  Tensors saved = buffers_needed_by(graph);
  forward.outputs.append(saved);
  for (const Tensor& each : saved) graph.changing.insert(buffer_of(each));
  saved.append(graph.inputs);
  graph.inputs = std::move(saved);
  gradient->program.emplace(std::move(graph));
  return gradient;
}

}  // namespace

Prepared::Prepared(const Function& function, const Arguments& arguments) {
  Tracer tracer;
  Graph graph;
  const Tensors inputs = arguments.placeholders();
  for (const Tensor& input : inputs) {
    tracer.add_input(input);
    graph.inputs.push_back(operand_for(input));
  }
  const Tensors outputs = [&] {
    const Recording recording(tracer);
    return function(inputs);
  }();
  for (const Tensor& output : outputs) graph.outputs.push_back(tracer.admit(output));
  output_count_ = outputs.size();
  graph.steps = tracer.take_steps();

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    walks_past_inputs_ =
        walks_past_inputs_ ||
        (inputs[i].defined() && tracer.has_watched(inputs[i]) && !arguments.tensors()[i].is_leaf());
  }
  for (const Step& step : graph.steps) {
    for (const Tensor& target : step.written()) {
      const Buffer buffer = buffer_of(target);
      writes_outside_ = writes_outside_ || has_data(target) ||
                        std::ranges::find(inputs, buffer, buffer_of) != inputs.end();
    }
  }
  if (is_grad_enabled()) {
    for (const Tensor& weight : tracer.tracked_captures()) graph.changing.insert(buffer_of(weight));
    gradient_ = trace_gradient(tracer, inputs, outputs, graph);
  }
  assumptions_ = tracer.assumptions();
  program_ = std::make_unique<Program>(std::move(graph));
}

bool Prepared::serves(const Arguments& arguments) const {
  if (walks_past_inputs_ || (writes_outside_ && arguments.has_hidden_overlap())) return false;
  return std::ranges::none_of(arguments.tensors(), [&](const Tensor& input) {
    return input.defined() && (writes_outside_ || (input.requires_grad() && is_grad_enabled())) &&
           assumptions_.overlaps_captured(input);
  });
}

Tensors Prepared::run(Slot& slot, const Arguments& arguments) const {
  Tensors outputs = slot.run(arguments.bindings());
  if (!gradient_) return outputs;

  Tensors in = std::span<const Tensor>(outputs.data(), outputs.size()).subspan(output_count_);
  const auto op = std::make_shared<CompiledCall>(gradient_, in.size());
  for (const std::size_t i : gradient_->tracked_inputs) in.push_back(arguments.tensors()[i]);
  in.append(gradient_->captures);
  Tensors tracked;
  for (const std::size_t i : gradient_->tracked_outputs) tracked.push_back(outputs[i]);
  const OpScope scope(op->name());
  record_history(op, in, tracked);
  outputs.resize(output_count_);
  return outputs;
}

}  // namespace weft::plan
