// A step is all or nothing. The checks come first. Users' rules, which may throw, come next, and
// are taken back if one does. Last come the fused kernels, which need no backup.

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include <weft/cancellation.h>
#include <weft/grad_mode.h>

#include "core/fail.h"
#include "core/tensor_impl.h"
#include "cpu/elementwise/scratch_bound.h"
#include "dispatch/recorder.h"
#include "optim/group.h"
#include "optim/master_weights.h"
#include "optim/update_kernel.h"

namespace weft::optim {
namespace {

/// One parameter's share of a step.
struct Task {
  /// What the rule writes in place of the parameter.
  const Tensor& weights() const { return slot->master.defined() ? slot->master : slot->parameter; }

  Update update_with(const Tensor& given_gradient) const {
    return {weights(), given_gradient, slot->state, slot->step, rates.lr, rates.momentum};
  }

  const Rule* rule;
  const FusedUpdate* fused;  ///< Null for a user's rule.
  const Slot* slot;
  Rates rates;
  Tensor gradient;
  Tensor skip = {};  ///< As `UpdateKernel` takes it, on the parameter's device.
};

void require_matching(const Tensor& parameter, const Tensor& gradient) {
  if (gradient.dtype() != parameter.dtype() || gradient.device() != parameter.device()) {
    fail(ErrorKind::argument, "the gradient is {} on {}, but its parameter has become {} on {}",
         gradient.spec(), gradient.device(), parameter.spec(), parameter.device());
  }
  if (!Recording::current()) require_data(gradient);
}

/// A parameter that was quantized after the optimizer got it is frozen, and has no floats to watch.
void pass_over_quantized(const Tensor& parameter, const Gradients& gradients) {
  if (gradients.contains(parameter)) refuse_stand_in(parameter);
  if (Recorder* recorder = Recording::current()) {
    recorder->add_guard([parameter] { return is_stand_in(parameter); });
  }
}

std::vector<Task> checked_tasks(std::span<Group> groups, const Gradients& gradients) {
  Recorder* const recorder = Recording::current();
  std::vector<Task> tasks;
  tasks.reserve(gradients.size());
  bool any_tracked = false;
  for (Group& group : groups) {
    const auto* fused = group.rule.update.target<FusedUpdate>();
    for (Slot& slot : group.slots) {
      if (is_stand_in(slot.parameter)) {
        pass_over_quantized(slot.parameter, gradients);
        continue;
      }
      if (recorder) recorder->watch(slot.parameter);
      any_tracked = any_tracked || slot.parameter.requires_grad();
      if (!gradients.contains(slot.parameter)) continue;
      Tensor gradient = gradients[slot.parameter];
      require_matching(slot.parameter, gradient);
      group.follow(slot);
      Rates rates = group.rates_for(slot.parameter);
      tasks.push_back({&group.rule, fused, &slot, std::move(rates), std::move(gradient)});
    }
  }
  if (any_tracked && tasks.empty()) {
    fail(ErrorKind::autograd, "none of the {} gradients belongs to a parameter of this optimizer",
         gradients.size());
  }
  return tasks;
}

void hand_out_flag(const Tensor& skip, std::span<Task> tasks) {
  Tensor flag = skip.to(DType::f32);
  for (Task& task : tasks) {
    flag = flag.to(task.gradient.device());
    task.skip = flag;
  }
}

/// An elementwise kernel on the CPU may allocate scratch memory on each thread. Allocating as much
/// once makes a lack of it show before the first update, and not between two.
void require_scratch_memory(std::span<const Task> tasks) {
  std::int64_t largest = 0;
  for (const Task& task : tasks) {
    if (task.gradient.device().is_cpu()) largest = std::max(largest, task.gradient.numel());
  }
  const cpu::ScratchBound scratch = cpu::elementwise_scratch(largest);
  const Allocation probe(Allocator::of({}), scratch.blocks * scratch.bytes);
}

struct Backup {
  Tensor tensor;
  Tensor before;
};

/// Appends a backup of all that the rule may write, before it runs.
void run_users_rule(const Task& task, std::vector<Backup>& backups) {
  using tile::Value;
  static constinit Map restore(
      "restore", {.takes = Takes::mixed_floats},
      [](Value now, Value skip, Value before) { return where(skip != 0, before, now); });

  const Slot& slot = *task.slot;
  const std::size_t first = backups.size();
  Tensors written = {task.weights(), slot.step};
  written.append(slot.state);
  for (const Tensor& tensor : written) backups.push_back({tensor, tensor.clone()});

  if (slot.master.defined()) adopt_outside_writes(slot.master, slot.parameter);
  slot.step.add_(1);
  task.rule->update(task.update_with(task.gradient.to(task.weights().dtype())));
  if (!task.skip.defined()) return;
  for (const auto& [tensor, before] : std::span(backups).subspan(first)) {
    restore.in_place({tensor, task.skip, before});
  }
}

void run_users_rules(std::span<const Task> tasks) {
  std::vector<Backup> backups;
  try {
    for (const Task& task : tasks) {
      if (!task.fused) run_users_rule(task, backups);
    }
  } catch (...) {
    for (const auto& [tensor, before] : backups) tensor.copy_(before);
    throw;
  }
}

void run_fused(const Task& task) {
  static constinit UpdateKernel count("count_step", [](tile::Value step) { return step + 1; });
  const Slot& slot = *task.slot;
  if (slot.master.defined()) adopt_outside_writes(slot.master, slot.parameter);
  count(task.skip, slot.step);
  task.fused->run(task.update_with(task.gradient), task.skip);
}

}  // namespace

void step_groups(std::span<Group> groups, const Gradients& gradients, const Tensor& skip) {
  const NoGrad no_grad;
  std::vector<Task> tasks = checked_tasks(groups, gradients);
  if (skip.defined()) hand_out_flag(skip, tasks);
  if (!Recording::current()) require_scratch_memory(tasks);
  throw_if_cancelled();
  const Uncancellable all_or_nothing;
  run_users_rules(tasks);
  for (const Task& task : tasks) {
    if (task.fused) run_fused(task);
    const Slot& slot = *task.slot;
    if (slot.master.defined()) round_master(slot.master, slot.parameter, task.skip);
  }
}

}  // namespace weft::optim
