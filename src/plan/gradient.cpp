#include "plan/gradient.h"

#include <algorithm>

#include <weft/grad_mode.h>

#include "core/fail.h"
#include "core/memory_pressure.h"
#include "dispatch/history.h"
#include "plan/slot.h"

namespace weft::plan {
namespace {

/// The op in the autograd node of a compiled call. Its inputs are the sources, and then the saved
/// buffers.
class CompiledCall final : public Op {
 public:
  CompiledCall(std::shared_ptr<const Gradient> gradient, std::size_t source_count,
               std::size_t saved_count)
      : gradient_(std::move(gradient)), source_count_(source_count), saved_count_(saved_count) {}

  std::string_view name() const override { return "compiled function"; }
  Specs outputs(const Specs& /*in*/) const override { return {}; }

  Saved saved(Positions /*needs*/) const override {
    Saved kept;
    for (std::size_t i = 0; i < saved_count_; ++i) kept.inputs.add(source_count_ + i);
    return kept;
  }

  Tensors backward(const Backward& context) const override {
    if (is_grad_enabled() || Recording::current()) {
      fail(ErrorKind::unsupported,
           "the gradient of a compiled call cannot be differentiated or traced; take it inside the "
           "function that is compiled");
    }
    return gradient_->backward({context.in.data() + source_count_, saved_count_}, context.grads);
  }

  const std::shared_ptr<const Gradient>& gradient() const { return gradient_; }

 private:
  std::shared_ptr<const Gradient> gradient_;
  std::size_t source_count_;
  std::size_t saved_count_;
};

/// What a backward graph needs saved: each buffer that it reads, but neither produces nor has as an
/// input. Each is given whole, as a u8 tensor.
Tensors buffers_needed_by(const Graph& graph) {
  Tensors needed;
  Buffers known;
  for (const Tensor& input : graph.inputs) known.insert(buffer_of(input));
  const auto need = [&](const Tensor& operand) {
    if (!operand.defined() || !known.insert(buffer_of(operand))) return;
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

/// The positions of the tracked tensors. One that is listed twice counts only the first time.
std::vector<std::size_t> distinct_tracked(const Tensors& tensors) {
  std::vector<std::size_t> positions;
  PointerSet<TensorImpl> seen;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_tracked(tensors[i]) && seen.insert(&impl_of(tensors[i]))) positions.push_back(i);
  }
  return positions;
}

std::vector<std::size_t> all_tracked(const Tensors& tensors) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_tracked(tensors[i])) positions.push_back(i);
  }
  return positions;
}

/// The tensors at `positions`, followed by `more`.
Tensors picked(const Tensors& tensors, const std::vector<std::size_t>& positions,
               const Tensors& more = {}) {
  Tensors list;
  for (const std::size_t position : positions) list.push_back(tensors[position]);
  list.append(more);
  return list;
}

/// Roughly the memory that a backward pass takes, in steps. Each root and source takes a little,
/// even if the pass leaves it out.
std::size_t size_of_pass(const Graph& graph, std::size_t root_count) {
  return 1 + graph.steps.size() + (root_count + graph.outputs.size()) / 64;
}

}  // namespace

Gradient::Gradient(Tracer& tracer, const Tensors& inputs, const Tensors& outputs, Graph& forward)
    : tracked_outputs_(all_tracked(outputs)),
      tracked_inputs_(distinct_tracked(inputs)),
      captures_(tracer.tracked_captures()),
      trace_(tracer, picked(outputs, tracked_outputs_),
             picked(inputs, tracked_inputs_, captures_)) {
  // Every other slice reads a subset of what this one does.
  const Graph largest = trace_.slice(trace_.differentiable_roots());
  for (const Tensor& buffer : buffers_needed_by(largest)) {
    saved_positions_.try_emplace(buffer_of(buffer), saved_positions_.size());
    forward.outputs.push_back(buffer);
  }
  most_passes_size_ = 4096 + 16 * size_of_pass(largest, tracked_outputs_.size());
}

std::shared_ptr<const Gradient::Pass> Gradient::pass_from(const BackwardTrace::Roots& used) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = passes_.find(used); found != passes_.end()) return found->second;
  }
  Graph graph = trace_.slice(used);
  const std::size_t size = size_of_pass(graph, used.size());
  std::vector<std::size_t> saved;
  for (const Tensor& buffer : buffers_needed_by(graph)) {
    saved.push_back(*saved_positions_.find(buffer_of(buffer)));
    graph.inputs.push_back(buffer);
    graph.changing.insert(buffer_of(buffer));
  }
  const auto pass = std::make_shared<const Pass>(std::move(graph), std::move(saved));

  decltype(passes_) evicted;  // They are destroyed outside the lock.
  const std::lock_guard lock(mutex_);
  if (passes_size_ + size > most_passes_size_) {
    evicted.swap(passes_);
    passes_size_ = 0;
  }
  const auto [entry, is_new] = passes_.try_emplace(used, pass);
  if (is_new) passes_size_ += size;
  return entry->second;
}

std::shared_ptr<const Program> Gradient::program() const {
  const BackwardTrace::Roots all(tracked_outputs_.size(), true);
  if (trace_.differentiable_roots() != all) return nullptr;
  const std::shared_ptr<const Pass> pass = pass_from(all);
  return {pass, &pass->program};
}

const std::shared_ptr<const Gradient>* Gradient::held_by(const Op& op) {
  const auto* call = dynamic_cast<const CompiledCall*>(&op);
  return call ? &call->gradient() : nullptr;
}

void Gradient::record(const Tensors& inputs, const Tensors& outputs, const Tensors& saved) const {
  Tensors in = picked(inputs, tracked_inputs_, captures_);
  const std::size_t source_count = in.size();
  in.append(saved);
  const auto op = std::make_shared<CompiledCall>(shared_from_this(), source_count, saved.size());
  const Tensors tracked = picked(outputs, tracked_outputs_);
  const OpScope scope(op->name());
  record_history(op, in, tracked);
  Node& node = *impl_of(tracked[0]).history;
  node.dependencies = &trace_.dependencies();
  // `Positions` has one bit for all positions from 63 on, so sources there were saved along with
  // the buffers. They are dropped, or writing to one would be an error though no pass reads it.
  std::fill_n(node.saved_inputs.begin(), source_count, SavedTensor());
}

Tensors Gradient::backward(std::span<const Tensor> saved, const Tensors& grads) const {
  Bindings bindings;
  const auto bind = [&](const Tensor& tensor) {
    bindings.push_back({impl_of(tensor).storage, tensor.spec().offset * size_of(tensor.dtype())});
  };
  BackwardTrace::Roots used;
  for (const Tensor& grad : grads) {
    used.push_back(grad.defined());
    if (grad.defined()) bind(grad.contiguous());
  }
  const std::shared_ptr<const Pass> pass = retry_if_out_of_heap([&] { return pass_from(used); });
  for (const std::size_t position : pass->saved) bind(saved[position]);
  return retry_if_out_of_heap([&] { return Slot(pass->program); }).run(bindings);
}

}  // namespace weft::plan
