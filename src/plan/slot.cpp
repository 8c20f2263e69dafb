#include "plan/slot.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <weft/autocast.h>
#include <weft/cancellation.h>
#include <weft/grad_mode.h>

#include "core/fail.h"
#include "core/layout.h"
#include "cpu/elementwise/scratch_bound.h"
#include "dispatch/execute.h"
#include "gpu/registry.h"

namespace weft::plan {
namespace {

/// The GPU on which the step's launches may be recorded and replayed, or null. The op must be pure
/// and not random, and all operands must be on that GPU.
gpu::Context* replay_context_of(const Step& step) {
  const Traits traits = step.op->traits();
  if (!traits.pure || traits.random) return nullptr;
  std::optional<Device> device;
  for (const Tensor& operand : step.operands()) {
    if (device.value_or(operand.device()) != operand.device()) return nullptr;
    device = operand.device();
  }
  return device && !device->is_cpu() ? &gpu::context_of(*device) : nullptr;
}

std::int64_t offset_in(const Binding& binding, const Spec& spec, std::int64_t traced_offset) {
  if (spec.numel() == 0) return 0;
  // The trace does not see where an input starts, so it cannot check this.
  if (is_complex(spec.dtype) && binding.first_byte % size_of(spec.dtype) != 0) {
    fail(ErrorKind::shape, "view_as_complex: the input starts at an odd offset; clone() it first");
  }
  return traced_offset + binding.first_byte / size_of(spec.dtype);
}

}  // namespace

Slot::Slot(const Program& program, std::shared_ptr<const SharedScratch> shared)
    : program_(program) {
  const Graph& graph = program.graph;
  const auto keeps_no_operand = [](const Step& step) { return step.op->traits().pure; };
  if (shared && program.gpus.empty() && std::ranges::all_of(graph.steps, keeps_no_operand)) {
    recycler_ = shared->kernels;
    shared_ = std::move(shared);
  }
  for (const auto& [device, bytes] : program.arena.blocks) {
    if (!shared_) arenas_.push_back(allocate_tensor(Spec(DType::u8, {bytes}, device)));
  }
  gpu_addresses_.resize(arenas_.size());
  in_arena_.reserve(program.arena.places.size());

  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].defined()) binding_of_.try_emplace(buffer_of(graph.inputs[i]), i);
  }
  BufferMap<Constant*> constants;
  for (const auto& constant : program.constants)
    constants[constant->storage().get()] = constant.get();
  calls_.reserve(graph.steps.size());
  for (const Step& step : graph.steps) {
    for (const Tensor& output : step.out) {
      const Buffer buffer = buffer_of(output);
      if (const ArenaLayout::Place* where = program.arena.places.find(buffer)) {
        in_arena_[buffer] = make_in_arena(output.spec(), buffer->bytes, *where);
        continue;
      }
      binding_of_[buffer] = graph.inputs.size() + new_outputs_.size();
      new_outputs_.push_back(output.spec());
    }
    const std::size_t rebound_before = rebound_.size();
    Call call{&step, {}, {}, step.written()};
    for (const Tensor& input : step.in) call.in.push_back(place(input));
    for (const Tensor& output : step.out) call.out.push_back(place(output));
    if (!program.gpus.empty()) call.replay_context = replay_context_of(step);
    for (std::size_t i = rebound_before; call.replay_context && i < rebound_.size(); ++i)
      call.bindings.push_back(rebound_[i].binding);
    if (!step.op->traits().pure) watch_operands(call, constants);
    calls_.push_back(std::move(call));
  }
  if (std::ranges::any_of(calls_, &Call::replay_context))
    replays_ = std::make_unique<Replays>(uses_of_bindings(), program.arena.bytes());
}

std::vector<Replays::Use> Slot::uses_of_bindings() const {
  const std::size_t input_count = program_.graph.inputs.size();
  std::vector<Replays::Use> uses(input_count + new_outputs_.size());
  for (const Call& call : calls_) {
    const bool is_pure = call.step->op->traits().pure;
    for (const Tensor& operand : call.step->operands()) {
      const std::size_t* position = binding_of_.find(buffer_of(operand));
      if (!position) continue;
      Replays::Use& use = uses[*position];
      use.device = operand.device();
      use.is_output = *position >= input_count;
      if (operand.numel() > 0)
        use.bytes = std::max(use.bytes, extent_of(operand.spec()).end * size_of(operand.dtype()));
      if (call.replay_context) use.is_in_replayable_step = true;
      if (!is_pure) use.may_be_copied = false;
    }
    for (const Tensor& target : call.written) {
      const std::size_t* position = binding_of_.find(buffer_of(target));
      if (position && *position < input_count) uses[*position].may_be_copied = false;
    }
  }
  return uses;
}

Tensor Slot::make_in_arena(const Spec& spec, std::int64_t bytes, ArenaLayout::Place where) {
  auto part = std::make_shared<Storage>();
  part->bytes = bytes;
  if (shared_) {
    offsets_.emplace_back(part.get(), where.offset);
  } else {
    part->owner = impl_of(arenas_[where.block]).storage;
    part->data = buffer_of(arenas_[where.block])->data + where.offset;
  }
  if (!spec.device.is_cpu()) {
    gpu_addresses_[where.block].push_back(reinterpret_cast<gpu::Address>(part->data));
  }
  return tensor_on(std::move(part), spec);
}

Allocation Slot::borrow_arena() {
  // Pages that are never touched cost nothing, and with room to spare the block seldom grows.
  const auto bytes = std::bit_ceil(static_cast<std::uint64_t>(program_.arena.bytes()));
  const Override borrowing(thread_modes.recycler, shared_->arenas.get());
  Allocation arena(Allocator::of({}), static_cast<std::int64_t>(bytes));
  for (const auto& [storage, offset] : offsets_)
    storage->data = static_cast<std::byte*>(arena.data()) + offset;
  return arena;
}

Tensor Slot::place(const Tensor& traced) {
  const Buffer buffer = buffer_of(traced);
  if (const Tensor* whole = in_arena_.find(buffer)) {
    if (whole->spec() == traced.spec()) return *whole;
    return tensor_on(impl_of(*whole).storage, traced.spec());
  }
  const std::size_t* binding = binding_of_.find(buffer);
  if (!binding) return traced;
  rebound_.push_back({tensor_on(nullptr, traced.spec()), *binding, traced.spec().offset});
  return rebound_.back().operand;
}

void Slot::watch_operands(Call& call, const BufferMap<Constant*>& constants) const {
  const auto watch = [&](const Tensors& traced, const Tensors& placed) {
    for (std::size_t i = 0; i < traced.size(); ++i) {
      const Buffer buffer = buffer_of(traced[i]);
      Constant* const* constant = constants.find(buffer);
      const bool is_rebound = binding_of_.contains(buffer);
      if (!constant && !is_rebound && !in_arena_.contains(buffer)) continue;
      call.watched.push_back({&impl_of(placed[i]), is_rebound, constant ? *constant : nullptr});
    }
  };
  watch(call.step->in, call.in);
  watch(call.step->out, call.out);
}

Tensor Slot::bound(const Tensor& traced, const Bindings& bindings) const {
  const std::size_t* position = binding_of_.find(buffer_of(traced));
  if (!position) return operand_for(traced);
  const Binding& binding = bindings[*position];
  Spec spec = traced.spec();
  spec.offset = offset_in(binding, spec, spec.offset);
  return tensor_on(binding.storage, spec);
}

Tensors Slot::run(const Bindings& inputs, bool submits) {
  program_.refresh();
  const Allocation borrowed = offsets_.empty() ? Allocation() : borrow_arena();
  Bindings bindings = inputs;
  for (const Spec& spec : new_outputs_)
    bindings.push_back({impl_of(allocate_tensor(spec)).storage});
  // With this in hand, an optimizer's kernels cannot run out of memory between two parameters.
  if (const std::int64_t elements = program_.commit.largest_write; elements > 0) {
    const cpu::ScratchBound scratch = cpu::elementwise_scratch(elements);
    recycler_->reserve(scratch.blocks, scratch.bytes);
  }
  for (std::size_t i = 0; i < arenas_.size(); ++i) {
    if (gpu_addresses_[i].empty()) continue;
    gpu::context_of(arenas_[i].device()).forget_failures(gpu_addresses_[i]);
  }
  Bindings with_static_buffers;
  if (replays_) with_static_buffers = bindings;
  const Replays::Choice choice =
      replays_ ? replays_->begin(with_static_buffers) : Replays::Choice();
  const Bindings& used = replays_ ? with_static_buffers : bindings;

  try {
    for (const auto& [operand, position, offset] : rebound_) {
      TensorImpl& impl = impl_of(operand);
      impl.storage = used[position].storage;
      impl.spec.offset = offset_in(used[position], impl.spec, offset);
    }
    const Override in_plan(thread_modes.is_in_plan, true);
    const NoGrad no_grad;
    const Autocast as_traced({});
    const Override recycling(thread_modes.recycler, recycler_.get());
    const Override until_commit(thread_modes.cancellation, thread_modes.cancellation);
    const std::size_t done =
        choice.captures ? run_and_record_calls(choice) : run_calls(choice.runs);
    if (has_kept_operand_) run_without_arenas(done, used);
    if (replays_) replays_->finish(bindings, used);
  } catch (...) {
    unbind();
    throw;
  }
  unbind();

  progress_.marks.clear();
  for (const Device device : program_.gpus) progress_.mark(device, submits);
  Tensors outputs;
  for (const Tensor& output : program_.graph.outputs) outputs.push_back(bound(output, bindings));
  return outputs;
}

void Slot::unbind() {
  if (has_kept_operand_) {
    // Later runs do not watch the operands, so any constant that an op gets may be kept.
    for (const Call& call : calls_) {
      for (const WatchedOperand& each : call.watched) {
        if (each.constant) each.constant->note_kept();
      }
    }
    replays_.reset();
    calls_.clear();
    rebound_.clear();
    in_arena_ = {};
    arenas_ = {};
  }
  for (const ReboundOperand& each : rebound_) impl_of(each.operand).storage = no_data_;
}

void Slot::reach(std::size_t call) const {
  if (call > program_.commit.step) thread_modes.cancellation = nullptr;
}

void Slot::perform(Call& call) {
  if (call.watched.empty()) return execute(*call.step->op, call.in, call.out);
  for (WatchedOperand& each : call.watched) each.handles_before = each.count_handles();
  const auto note_kept_operands = [&] {
    for (const WatchedOperand& each : call.watched) {
      if (each.count_handles() <= each.handles_before) continue;
      // Other threads' handles to a constant count too, which at worst costs a new plan.
      if (each.constant) {
        each.constant->note_kept();
      } else {
        has_kept_operand_ = true;
      }
    }
  };
  try {
    execute(*call.step->op, call.in, call.out);
  } catch (...) {
    note_kept_operands();
    throw;
  }
  note_kept_operands();
}

std::size_t Slot::run_calls(std::span<const Replays::Run> replayed) {
  std::size_t i = 0;
  while (i < calls_.size() && !has_kept_operand_) {
    reach(i);
    const OpScope scope(calls_[i].step->caller);
    if (replayed.empty() || replayed.front().first != i) {
      perform(calls_[i++]);
      continue;
    }
    throw_if_cancelled();
    const Replays::Run& run = replayed.front();
    run.replay->run(run.segment);
    for (; i < run.end; ++i) {
      for (const Tensor& target : calls_[i].written) ++impl_of(target).storage->version;
    }
    replayed = replayed.subspan(1);
  }
  return i;
}

std::size_t Slot::run_and_record_calls(const Replays::Choice& choice) {
  const auto is_static = [&](std::size_t binding) { return replays_->is_static(binding); };
  std::vector<Replays::CapturedRun> runs;
  bool may_record = true;
  for (std::size_t i = 0; i < calls_.size(); ++i) {
    reach(i);
    Call& call = calls_[i];
    const bool captures = may_record && call.replay_context &&
                          (choice.captures_all || std::ranges::all_of(call.bindings, is_static));
    gpu::LaunchCapture capture{replays_->scratch()};
    {
      const OpScope scope(call.step->caller);
      const Override capturing(thread_modes.capture, captures ? &capture : nullptr);
      perform(call);
    }
    if (has_kept_operand_) return i + 1;
    if (captures && replays_->scratch().has_lent_block()) {
      may_record = false;
      replays_->turn_off();
    }
    if (!captures || !capture.is_repeatable) continue;
    if (runs.empty() || runs.back().end != i || runs.back().context != call.replay_context)
      runs.push_back({i, i, call.replay_context, {}});
    ++runs.back().end;
    std::ranges::move(capture.commands, std::back_inserter(runs.back().commands));
  }
  if (may_record) replays_->record(choice, std::move(runs));
  return calls_.size();
}

void Slot::run_without_arenas(std::size_t first, const Bindings& bindings) {
  const std::vector<Step>& steps = program_.graph.steps;
  const Usage usage(program_.graph);
  BufferMap<Tensor> results = in_arena_;  // Those of the steps before `first` are there.
  const auto with_memory = [&](Tensors operands) {
    for (Tensor& operand : operands) {
      const Tensor* result = results.find(buffer_of(operand));
      operand =
          result ? tensor_on(impl_of(*result).storage, operand.spec()) : bound(operand, bindings);
    }
    return operands;
  };
  for (std::size_t i = first; i < steps.size(); ++i) {
    reach(i);
    const Step& step = steps[i];
    const OpScope scope(step.caller);
    for (const Tensor& output : step.out) {
      if (!binding_of_.contains(buffer_of(output)))
        results[buffer_of(output)] = allocate_tensor(output.spec());
    }
    execute(*step.op, with_memory(step.in), with_memory(step.out));
    for (const Tensor& operand : step.operands()) {
      const Buffer buffer = buffer_of(operand);
      if (results.contains(buffer) && std::cmp_equal(usage.last_use(buffer), i))
        results[buffer] = Tensor();
    }
  }
}

}  // namespace weft::plan
