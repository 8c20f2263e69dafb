// A call of a compiled function: pad, find the plan, lease a slot, run and trim.

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <weft/cancellation.h>
#include <weft/compile.h>
#include <weft/grad_mode.h>

#include "core/fail.h"
#include "core/fork.h"
#include "core/memory_pressure.h"
#include "dispatch/op_tape.h"
#include "gpu/registry.h"
#include "plan/buckets.h"
#include "plan/cache.h"

namespace weft {
namespace {

bool is_compiling_enabled() {
  return made_once([] {
    const char* setting = std::getenv("WEFT_COMPILE");
    const std::string_view value = setting ? setting : "";
    if (value != "0" && value != "1" && !value.empty()) {
      fail(ErrorKind::argument, "WEFT_COMPILE must be 0 or 1, got '{}'", value);
    }
    return value != "0";
  });
}

/// Why this thread's calls must run eagerly, whatever the function. Null if they need not.
const char* reason_to_run_eagerly() {
  // It could deadlock, waiting for a slot that this very thread holds.
  if (thread_modes.is_in_plan) return "it is called from an op of a plan";
  if (!is_compiling_enabled()) return "WEFT_COMPILE is 0";
  if (thread_modes.check_results) return "DetectAnomaly is on";
  // A plan has captured the state of the generator that it was traced with.
  if (thread_modes.generator) return "it is called from a dataset";
  // A checkpoint must see the ops, or the plan's activations would all be kept.
  return OpTape::current() ? "it is called inside checkpoint" : nullptr;
}

std::string new_key_prefix() {
  static std::atomic<std::uint64_t> count = 0;
  return fmt::format("{}:", count++);
}

Tensors placeholders_for(const Specs& inputs) {
  Tensors placeholders;
  for (const Spec& spec : inputs) {
    if (spec.strides.size() != spec.shape.size()) {
      fail(ErrorKind::shape, "prepare: {} does not go with the strides {}", spec, spec.strides);
    }
    placeholders.push_back(spec ? placeholder(spec) : Tensor());
  }
  return placeholders;
}

/// Whether an output is the tracked result of an op, and not merely one of the inputs.
bool adds_history(const Tensors& outputs, const Tensors& inputs) {
  plan::PointerSet<TensorImpl> given;
  for (const Tensor& input : inputs) {
    if (plan::is_tracked(input)) given.insert(&impl_of(input));
  }
  return std::ranges::any_of(outputs, [&](const Tensor& x) {
    return plan::is_tracked(x) && !x.is_leaf() && !given.contains(&impl_of(x));
  });
}

/// The work of a call that has just been queued, on `devices` and on those of its tensors.
std::shared_ptr<const plan::Progress> progress_of(const Tensors& inputs, const Tensors& outputs,
                                                  SmallVector<Device, 4> devices) {
  for (const Tensors* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors) {
      if (tensor.defined()) devices.push_back(tensor.device());
    }
  }
  const auto progress = std::make_shared<plan::Progress>();
  for (const Device device : devices) progress->mark(device);
  progress->results = outputs;
  return progress;
}

}  // namespace

struct detail::CompiledFunction::State {
  explicit State(CompileOptions chosen)
      : options(std::move(chosen)), cache(options.cache ? *options.cache : PlanCache()) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { cache.cache_->clear(prefix); }

  bool tracks() const { return is_grad_enabled() && !options.inference; }

  /// Inputs stay tracked under `NoGrad`, since the function may turn gradients on for itself.
  plan::Padded pad(const Tensors& inputs) const {
    const GradMode as_given(!options.inference);
    return {options.axes, inputs};
  }

  bool acquire(const plan::Arguments& arguments, bool may_wait, plan::Cache::Lease& lease) const {
    const auto prepare = [&] { return std::make_shared<plan::Prepared>(function, arguments); };
    return cache.cache_->acquire({prefix + arguments.key(), prepare, options.slots, may_wait},
                                 lease);
  }

  void pad_unfilled_axes_if_harmless(plan::Padded& padded) const {
    if (!padded.has_unfilled_axes()) return;
    if (!cache.cache_->padding_proofs().allows(prefix, function, padded)) return;
    const GradMode as_given(!options.inference);
    padded.pad_unfilled_axes();
  }

  /// The function has had its effects, so it is too late to cancel the call.
  static void finish(const plan::Padded& padded, Tensors& outputs) {
    const Uncancellable too_late;
    padded.finish(outputs);
  }

  /// Calls the function directly, with only the axes that have a `fill` padded.
  Tensors run_unplanned(const Tensors& inputs, const plan::Padded& padded) const {
    if (padded.breaks_alias()) return function(inputs);
    Tensors outputs = function(padded.inputs());
    const GradMode as_returned(tracks() ||
                               (!options.inference && adds_history(outputs, padded.inputs())));
    finish(padded, outputs);
    return outputs;
  }

  /// Returns nothing if the call would block and `may_wait` is false. Appends the GPUs that the
  /// plan used to `gpus`, and clears `is_repeatable` before the function or its plan runs.
  std::optional<Tensors> run(const Tensors& inputs, bool may_wait, SmallVector<Device, 4>& gpus,
                             bool& is_repeatable) const {
    throw_if_cancelled();
    const GradMode mode(tracks());
    plan::Padded padded = pad(inputs);
    // Within a trace, the function is inlined into the outer plan.
    if (Recording::current()) return run_unplanned(inputs, padded);
    if (const char* reason = reason_to_run_eagerly()) {
      cache.cache_->count_fallback(reason);
      is_repeatable = false;
      return run_unplanned(inputs, padded);
    }
    for (const Tensor& input : inputs) {
      if (input.defined()) require_data(input);
    }
    pad_unfilled_axes_if_harmless(padded);
    const plan::Arguments arguments(padded.inputs());
    const char* reason = nullptr;
    try {
      plan::Cache::Lease lease;
      if (!acquire(arguments, may_wait, lease)) return {};
      const plan::Prepared& prepared = *lease.plan();
      reason = prepared.overrides_no_grad() && !options.inference
                   ? "the function turns gradients on under NoGrad, and returns a tracked result"
                   : prepared.fallback_reason(arguments, padded);
      if (!reason) {
        is_repeatable = false;
        // An inference's results are usually read next, and the download can share its batch.
        Tensors outputs = prepared.run(lease.slot(), arguments, /*submits=*/!options.inference);
        finish(padded, outputs);
        for (const Device device : prepared.program().gpus) gpus.push_back(device);
        return outputs;
      }
    } catch (const plan::Untraceable&) {
      reason = "an input is used as a parameter, or a gradient is taken through it";
    }
    cache.cache_->count_fallback(reason);
    is_repeatable = false;
    return function(inputs);
  }

  Plan plan_for(const Tensors& inputs) const {
    const GradMode mode(tracks());
    // Only the padded inputs' specs are needed, so the padding is traced and not computed.
    plan::Tracer discarded;
    for (const Tensor& input : inputs) discarded.add_input(input);
    const plan::Padded padded = [&] {
      const Recording recording(discarded);
      plan::Padded made = pad(inputs);
      pad_unfilled_axes_if_harmless(made);
      return made;
    }();
    // Inside a trace or a plan, this very thread may hold the cache entry that it would wait for.
    const bool may_wait = !Recording::current() && !thread_modes.is_in_plan;
    const Recording running(nullptr);
    const plan::Arguments arguments(padded.inputs());
    plan::Cache::Lease lease;
    const std::shared_ptr<const plan::Prepared> prepared =
        acquire(arguments, may_wait, lease) ? lease.plan()
                                            : std::make_shared<plan::Prepared>(function, arguments);
    prepared->program().refresh();
    return Plan(prepared);
  }

  plan::Function function;
  const CompileOptions options;
  const PlanCache cache;
  const std::string prefix = new_key_prefix();
};

Untraced::Untraced() : outer_(std::exchange(thread_modes.recorder, nullptr)) {}

Untraced::~Untraced() { thread_modes.recorder = static_cast<Recorder*>(outer_); }

void detail::fail_input_count(std::size_t count) {
  fail(ErrorKind::argument, "the compiled function does not take {} tensors", count);
}

void detail::fail_out_of_memory() { fail_heap(false); }

detail::CompiledFunction::CompiledFunction(std::function<Tensors(const Tensors&)> function,
                                           const CompileOptions& options) {
  const OpScope scope("compile");
  if (const int slots = options.slots.value_or(1); slots < 1) {
    fail(ErrorKind::argument, "expected 1 slot or more, got {}", slots);
  }
  plan::check_axes(options.axes);
  state_ = retry_if_out_of_heap([&] { return std::make_shared<State>(options); });
  state_->function = std::move(function);
}

Tensors detail::CompiledFunction::call(const Tensors& inputs) const {
  bool is_repeatable = true;
  const auto run = [&] {
    SmallVector<Device, 4> gpus;
    return state_->run(inputs, true, gpus, is_repeatable).value_or(Tensors());
  };
  return retry_if_out_of_heap(run, is_repeatable);
}

std::optional<Submission<Tensors>> detail::CompiledFunction::submit(const Tensors& inputs,
                                                                    bool may_wait) const {
  bool is_repeatable = true;
  const auto start = [&]() -> std::optional<Submission<Tensors>> {
    SmallVector<Device, 4> devices;
    std::optional<Tensors> outputs = state_->run(inputs, may_wait, devices, is_repeatable);
    if (!outputs) return {};
    Completion completion;
    completion.progress_ = progress_of(inputs, *outputs, std::move(devices));
    return Submission<Tensors>{std::move(*outputs), std::move(completion)};
  };
  return retry_if_out_of_heap(start, is_repeatable);
}

Plan detail::CompiledFunction::prepare(const Specs& inputs) const {
  return retry_if_out_of_heap([&] { return state_->plan_for(placeholders_for(inputs)); });
}

Plan detail::CompiledFunction::plan_for(const Tensors& inputs) const {
  return retry_if_out_of_heap([&] { return state_->plan_for(inputs); });
}

PlanCache detail::CompiledFunction::cache() const { return state_->cache; }

std::vector<const std::shared_ptr<const plan::Prepared>*> detail::CompiledFunction::plans() const {
  return state_->cache.cache_->plans(state_->prefix);
}

bool Completion::is_done() const { return !progress_ || progress_->is_done(); }

void Completion::wait() const {
  if (!progress_) return;
  progress_->wait();
  for (const Tensor& result : progress_->results) {
    if (!result.defined() || result.device().is_cpu() || !has_data(result)) continue;
    gpu::context_of(result.device()).report_failure(result);
  }
}

}  // namespace weft
