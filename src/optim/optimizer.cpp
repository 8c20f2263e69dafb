#include <weft/optim/optimizer.h>

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include <weft/cancellation.h>
#include <weft/ops/creation.h>

#include "core/dtypes.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "nn/arguments.h"
#include "nn/loading.h"
#include "optim/group.h"
#include "optim/master_weights.h"

namespace weft::optim {
namespace {

void require_no_trace(const char* what) {
  if (Recording::current()) {
    fail(ErrorKind::trace, "{} cannot change during a trace, which would freeze the value", what);
  }
}

void require_optimizable(const Tensor& parameter) {
  require_floating(parameter.spec());
  refuse_stand_in(parameter);
  if (!parameter.is_leaf()) {
    fail(ErrorKind::autograd, "{} is the result of a recorded op; a parameter must be a leaf",
         parameter.spec());
  }
  if (overlaps_itself(parameter.spec())) {
    fail(ErrorKind::argument, "the parameter {} is a broadcast view, or overlaps itself",
         parameter.spec());
  }
}

std::string group_key(std::size_t group, const char* field) {
  return fmt::format("groups.{}.{}", group, field);
}

}  // namespace

struct Optimizer::Contents {
  /// One group, or all of them.
  std::span<Group> select(std::optional<std::size_t> group) {
    if (!group) return groups;
    if (*group >= groups.size()) {
      fail(ErrorKind::index, "there is no group {}: the optimizer has {}", *group, groups.size());
    }
    return std::span(groups).subspan(*group, 1);
  }

  std::vector<Group> groups;
  std::unordered_set<const TensorImpl*> parameters;  // Of all groups.
};

Optimizer::Optimizer() : contents_(std::make_shared<Contents>()) {}

void Optimizer::add_group(const Tensors& parameters, Rule rule) const {
  const OpScope scope("add_group");
  if (parameters.empty()) fail(ErrorKind::argument, "the list of parameters is empty");
  if (!rule.update) fail(ErrorKind::argument, "the rule has no update function");
  nn::not_negative(rule.lr, "lr");
  nn::not_negative(rule.momentum.value_or(0), "momentum");
  std::unordered_set<std::string_view> names = {"step"};
  for (const std::string& name : rule.state) {
    if (!names.insert(name).second) fail(ErrorKind::argument, "the state name '{}' is taken", name);
  }

  std::unordered_set<const TensorImpl*> added;
  Group group = {.rule = std::move(rule)};
  for (const Tensor& parameter : parameters) {
    require_optimizable(parameter);
    const TensorImpl* identity = &impl_of(parameter);
    if (contents_->parameters.contains(identity) || !added.insert(identity).second) {
      fail(ErrorKind::argument, "the parameter {} is given twice", parameter.spec());
    }
    group.add(parameter);
  }
  contents_->groups.push_back(std::move(group));
  contents_->parameters.merge(added);
}

std::size_t Optimizer::group_count() const { return contents_->groups.size(); }

void Optimizer::step(const Gradients& gradients) const {
  const OpScope scope("step");
  take_step(gradients, Tensor());
}

void Optimizer::step_unless(const Tensor& skip, const Gradients& gradients) const {
  const OpScope scope("step_unless");
  if (skip.dtype() != DType::boolean || skip.dim() != 0) {
    fail(ErrorKind::argument, "expected a bool without axes, got {}", skip.spec());
  }
  take_step(gradients, skip);
}

void Optimizer::take_step(const Gradients& gradients, const Tensor& skip) const {
  if (Recorder* recorder = Recording::current()) {
    recorder->add_guard(
        [contents = contents_, count = group_count()] { return contents->groups.size() == count; });
  }
  step_groups(contents_->groups, gradients, skip);
}

double Optimizer::lr(std::size_t group) const { return contents_->select(group)[0].rule.lr; }

std::optional<double> Optimizer::momentum(std::size_t group) const {
  return contents_->select(group)[0].rule.momentum;
}

void Optimizer::set_lr(double rate, std::optional<std::size_t> group) const {
  const OpScope scope("set_lr");
  require_no_trace("the learning rate");
  nn::not_negative(rate, "lr");
  const Uncancellable all_groups;
  for (Group& chosen : contents_->select(group)) {
    chosen.rule.lr = rate;
    chosen.publish_rates();
  }
}

std::optional<double> Optimizer::initial_lr(std::size_t group) const {
  return contents_->select(group)[0].initial_lr;
}

void Optimizer::set_initial_lr(double rate, std::optional<std::size_t> group) const {
  const OpScope scope("set_initial_lr");
  nn::not_negative(rate, "lr");
  for (Group& chosen : contents_->select(group)) chosen.initial_lr = rate;
}

void Optimizer::set_momentum(double value, std::optional<std::size_t> group) const {
  const OpScope scope("set_momentum");
  require_no_trace("the momentum");
  nn::decay_rate(value, "momentum");
  const std::span<Group> groups = contents_->select(group);
  if (std::any_of(groups.begin(), groups.end(), [](const Group& g) { return !g.rule.momentum; })) {
    fail(ErrorKind::argument, "a group that was made without momentum has no state for it");
  }
  const Uncancellable all_groups;
  for (Group& chosen : groups) {
    chosen.rule.momentum = value;
    chosen.publish_rates();
  }
}

StateDict Optimizer::state_dict(const nn::Module& model) const {
  const OpScope scope("state_dict");
  std::unordered_map<const TensorImpl*, std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) names[&impl_of(parameter)] = name;
  // A weight that has been quantized keeps its state, so that checkpoints load in either form.
  for (const auto& [name, weight] : model.named_weights()) {
    names.try_emplace(&impl_of(weight.parameter()), name);
  }

  StateDict state;
  for (std::size_t i = 0; i < group_count(); ++i) {
    Group& group = contents_->groups[i];
    const Rule& rule = group.rule;
    state[group_key(i, "lr")] = full({}, rule.lr, {.dtype = DType::f64});
    if (rule.momentum) {
      state[group_key(i, "momentum")] = full({}, *rule.momentum, {.dtype = DType::f64});
    }
    if (group.initial_lr) {
      state[group_key(i, "initial_lr")] = full({}, *group.initial_lr, {.dtype = DType::f64});
    }
    for (Slot& slot : group.slots) {
      const auto name = names.find(&impl_of(slot.parameter));
      if (name == names.end()) {
        fail(ErrorKind::argument, "the optimizer's parameter {} is not a parameter of the model",
             slot.parameter.spec());
      }
      if (!is_stand_in(slot.parameter)) group.follow(slot);
      const std::string prefix = fmt::format("state.{}.", name->second);
      state[prefix + "step"] = slot.step;
      for (std::size_t k = 0; k < rule.state.size(); ++k) {
        state[prefix + rule.state[k]] = slot.state[k];
      }
      if (slot.master.defined()) state[std::string(master_prefix) + name->second] = slot.master;
    }
  }
  return state;
}

void Optimizer::load_state_dict(const nn::Module& model, const StateDict& state) const {
  const OpScope scope("load_state_dict");
  require_no_trace("an optimizer's state");
  StateDict targets = state_dict(model);
  nn::LoadRules rules = {.optional_prefixes = {std::string(master_prefix)}};
  for (std::size_t i = 0; i < group_count(); ++i) {
    targets[group_key(i, "initial_lr")] = zeros({}, {.dtype = DType::f64});
    rules.optional.insert(group_key(i, "initial_lr"));
  }
  const StateDict values = nn::prepare_load(targets, state, rules).values;
  for (const auto& [name, value] : values.under("groups.")) {
    nn::not_negative(value.item(), ("groups." + name).c_str());
  }
  const Uncancellable all_or_nothing;
  nn::commit_load(targets, values);
  for (const auto& [name, parameter] : model.named_parameters()) {
    const std::string key = std::string(master_prefix) + name;
    if (targets.contains(key) && !values.contains(key)) reset_master(targets.at(key), parameter);
  }
  for (std::size_t i = 0; i < group_count(); ++i) {
    Group& group = contents_->groups[i];
    group.rule.lr = values.at(group_key(i, "lr")).item();
    if (const std::string key = group_key(i, "initial_lr"); values.contains(key))
      group.initial_lr = values.at(key).item();
    if (group.rule.momentum) group.rule.momentum = values.at(group_key(i, "momentum")).item();
    group.publish_rates();
  }
}

}  // namespace weft::optim
