#include <weft/optim/optimizer.h>

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include <weft/ops/creation.h>

#include "core/dtypes.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "nn/arguments.h"
#include "nn/loading.h"
#include "ops/elementwise/map.h"

namespace weft::optim {
namespace {

/// What is kept for one parameter.
struct Slot {
  Tensor parameter;
  Tensor step;
  Tensors state;
};

/// A group's learning rate and momentum as kernels read them. They are tensors so that a recorded
/// step sees later changes, and there is a pair for each dtype and device in the group.
struct Rates {
  Tensor lr;
  Tensor momentum;
};

TensorOptions state_options(const Tensor& parameter) {
  return {.dtype = compute_dtype(parameter.dtype()), .device = parameter.device()};
}

bool suits(const Tensor& state, const Tensor& parameter) {
  return state.dtype() == compute_dtype(parameter.dtype()) && state.device() == parameter.device();
}

void require_no_trace(const char* what) {
  if (Recording::current()) {
    fail(ErrorKind::trace, "{} cannot change during a trace, which would freeze the value", what);
  }
}

struct Group {
  Rates rates_for(const Tensor& parameter) {
    for (const Rates& known : rates) {
      if (suits(known.lr, parameter)) return known;
    }
    const TensorOptions options = state_options(parameter);
    return rates.emplace_back(Rates{full({}, rule.lr, options),
                                    rule.momentum ? full({}, *rule.momentum, options) : Tensor()});
  }

  void publish_rates() const {
    for (const Rates& known : rates) {
      known.lr.fill_(rule.lr);
      if (rule.momentum) known.momentum.fill_(*rule.momentum);
    }
  }

  /// Brings the state after a parameter that `Module::to` has converted or moved.
  void follow(Slot& slot) {
    if (suits(slot.step, slot.parameter)) return;
    const Recording at_once(nullptr);
    const auto moved = [&](const Tensor& tensor) {
      return tensor.to(compute_dtype(slot.parameter.dtype())).to(slot.parameter.device());
    };
    rates_for(slot.parameter);
    for (Tensor& tensor : slot.state) tensor = moved(tensor);
    slot.step = moved(slot.step);
  }

  Rule rule;
  std::vector<Slot> slots;
  std::vector<Rates> rates;
};

/// Takes an update back if a flag on the device says so, which works for any rule.
class Undo {
 public:
  /// Without a flag it does nothing.
  Undo(const Slot& slot, const Tensor& flag) {
    if (!flag.defined()) return;
    flag_ = flag.to(slot.parameter.device());
    tensors_ = {slot.parameter, slot.step};
    tensors_.append(slot.state);
    for (const Tensor& tensor : tensors_) before_.push_back(tensor.clone());
  }

  void finish() const {
    using tile::Value;
    static constinit Map restore(
        "restore", {.masks = {1}},
        [](Value now, Value flag, Value before) { return where(flag, before, now); });
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      restore.in_place({tensors_[i], flag_, before_[i]});
    }
  }

 private:
  Tensor flag_;
  Tensors tensors_;
  Tensors before_;
};

void require_optimizable(const Tensor& parameter) {
  require_floating(parameter.spec());
  if (!parameter.is_leaf()) {
    fail(ErrorKind::autograd, "{} is the result of a recorded op; a parameter must be a leaf",
         parameter.spec());
  }
  if (overlaps_itself(parameter.spec())) {
    fail(ErrorKind::argument, "the parameter {} is a broadcast view, or overlaps itself",
         parameter.spec());
  }
}

void require_matching(const Tensor& parameter, const Tensor& gradient) {
  if (gradient.dtype() != parameter.dtype() || gradient.device() != parameter.device()) {
    fail(ErrorKind::argument, "the gradient is {} on {}, but its parameter has become {} on {}",
         gradient.spec(), gradient.device(), parameter.spec(), parameter.device());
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
  Group group = {.rule = std::move(rule), .slots = {}, .rates = {}};
  for (const Tensor& parameter : parameters) {
    require_optimizable(parameter);
    const TensorImpl* identity = &impl_of(parameter);
    if (contents_->parameters.contains(identity) || !added.insert(identity).second) {
      fail(ErrorKind::argument, "the parameter {} is given twice", parameter.spec());
    }
    const TensorOptions options = state_options(parameter);
    Tensors state(group.rule.state.size());
    for (Tensor& tensor : state) tensor = zeros(parameter.shape(), options);
    group.slots.push_back({parameter, zeros({}, options), std::move(state)});
    group.rates_for(parameter);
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
  const NoGrad no_grad;
  Recorder* const recorder = Recording::current();
  if (recorder) {
    recorder->add_guard(
        [contents = contents_, count = group_count()] { return contents->groups.size() == count; });
  }
  // Every check comes before the first update, so a refused step changes no parameter.
  bool any_tracked = false;
  bool any_gradient = false;
  for (Group& group : contents_->groups) {
    for (Slot& slot : group.slots) {
      if (recorder) recorder->watch(slot.parameter);
      any_tracked = any_tracked || slot.parameter.requires_grad();
      if (!gradients.contains(slot.parameter)) continue;
      any_gradient = true;
      require_matching(slot.parameter, gradients[slot.parameter]);
      group.follow(slot);
    }
  }
  if (any_tracked && !any_gradient) {
    fail(ErrorKind::autograd, "none of the {} gradients belongs to a parameter of this optimizer",
         gradients.size());
  }

  for (Group& group : contents_->groups) {
    for (const Slot& slot : group.slots) {
      if (!gradients.contains(slot.parameter)) continue;
      const Rates rates = group.rates_for(slot.parameter);
      const Undo undo(slot, skip);
      group.rule.update({.parameter = slot.parameter,
                         .gradient = gradients[slot.parameter],
                         .state = slot.state,
                         .step = slot.step.add_(1),
                         .lr = rates.lr,
                         .momentum = rates.momentum});
      undo.finish();
    }
  }
}

double Optimizer::lr(std::size_t group) const { return contents_->select(group)[0].rule.lr; }

std::optional<double> Optimizer::momentum(std::size_t group) const {
  return contents_->select(group)[0].rule.momentum;
}

void Optimizer::set_lr(double rate, std::optional<std::size_t> group) const {
  const OpScope scope("set_lr");
  require_no_trace("the learning rate");
  nn::not_negative(rate, "lr");
  for (Group& chosen : contents_->select(group)) {
    chosen.rule.lr = rate;
    chosen.publish_rates();
  }
}

void Optimizer::set_momentum(double value, std::optional<std::size_t> group) const {
  const OpScope scope("set_momentum");
  require_no_trace("the momentum");
  nn::decay_rate(value, "momentum");
  const std::span<Group> groups = contents_->select(group);
  if (std::any_of(groups.begin(), groups.end(), [](const Group& g) { return !g.rule.momentum; })) {
    fail(ErrorKind::argument, "a group that was made without momentum has no state for it");
  }
  for (Group& chosen : groups) {
    chosen.rule.momentum = value;
    chosen.publish_rates();
  }
}

StateDict Optimizer::state_dict(const nn::Module& model) const {
  const OpScope scope("state_dict");
  std::unordered_map<const TensorImpl*, std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) names[&impl_of(parameter)] = name;

  StateDict state;
  for (std::size_t i = 0; i < group_count(); ++i) {
    Group& group = contents_->groups[i];
    const Rule& rule = group.rule;
    state[group_key(i, "lr")] = full({}, rule.lr, {.dtype = DType::f64});
    if (rule.momentum) {
      state[group_key(i, "momentum")] = full({}, *rule.momentum, {.dtype = DType::f64});
    }
    for (Slot& slot : group.slots) {
      const auto name = names.find(&impl_of(slot.parameter));
      if (name == names.end()) {
        fail(ErrorKind::argument, "the optimizer's parameter {} is not a parameter of the model",
             slot.parameter.spec());
      }
      group.follow(slot);
      const std::string prefix = fmt::format("state.{}.", name->second);
      state[prefix + "step"] = slot.step;
      for (std::size_t k = 0; k < rule.state.size(); ++k) {
        state[prefix + rule.state[k]] = slot.state[k];
      }
    }
  }
  return state;
}

void Optimizer::load_state_dict(const nn::Module& model, const StateDict& state) const {
  const OpScope scope("load_state_dict");
  require_no_trace("an optimizer's state");
  const StateDict targets = state_dict(model);
  const StateDict values = nn::prepare_load(targets, state).values;
  for (const auto& [name, value] : values.under("groups.")) {
    nn::not_negative(value.item(), ("groups." + name).c_str());
  }
  nn::commit_load(targets, values);
  for (std::size_t i = 0; i < group_count(); ++i) {
    Group& group = contents_->groups[i];
    group.rule.lr = values.at(group_key(i, "lr")).item();
    if (group.rule.momentum) group.rule.momentum = values.at(group_key(i, "momentum")).item();
    group.publish_rates();
  }
}

}  // namespace weft::optim
