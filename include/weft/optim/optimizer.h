#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/autograd.h>
#include <weft/nn/module.h>
#include <weft/state_dict.h>

#pragma GCC visibility push(default)

namespace weft::optim {

/// One parameter's share of a step. All are on its device, in f32, or in f64 for an f64 parameter.
struct Update {
  /// For a 16-bit parameter this is its master weights, which are rounded into it afterwards.
  Tensor parameter;
  Tensor gradient;
  Tensors state;    ///< In the order of the rule's names, each of the parameter's shape.
  Tensor step;      ///< How many updates the parameter has had, this one included.
  Tensor lr;        ///< Without axes.
  Tensor momentum;  ///< Without axes. It is undefined if the rule has none.
};

/// How a group of parameters is updated.
struct Rule {
  double lr = 0;
  /// Given here if schedules may vary it: SGD's momentum, Adam's first beta.
  std::optional<double> momentum = {};
  /// The tensors to keep for each parameter. They start as zeros.
  std::vector<std::string> state = {};
  /// Changes the parameter and its state in place. It runs with gradients off. If it throws, the
  /// whole step is taken back, from copies that are kept until the step ends.
  std::function<void(const Update&)> update = {};
};

/// Groups of parameters, each with a rule, and their state. It is a handle: copies share all that.
/// The built-in optimizers only supply rules, and yours can do the same.
class Optimizer {
 public:
  Optimizer();
  // With no move constructor, a handle that was moved from stays valid.
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer&) = default;
  ~Optimizer() = default;

  /// Makes the state of `parameters`, which must be leaves that no other group has.
  void add_group(const Tensors& parameters, Rule rule) const;
  std::size_t group_count() const;

  /// Updates each parameter that has a gradient, or throws and updates none. It reads no value on
  /// the host.
  void step(const Gradients& gradients) const;
  /// The same, but it changes nothing if `skip`, a bool without axes, is true.
  void step_unless(const Tensor& skip, const Gradients& gradients) const;

  double lr(std::size_t group = 0) const;
  /// Sets the learning rate of one group, or by default of all.
  void set_lr(double rate, std::optional<std::size_t> group = {}) const;
  /// The rate that a new schedule takes as the group's initial one. It is empty until the first
  /// schedule sets it to the rate that the group has then.
  std::optional<double> initial_lr(std::size_t group = 0) const;
  /// Sets that for one group, or by default for all.
  void set_initial_lr(double rate, std::optional<std::size_t> group = {}) const;
  /// Empty if the group's rule has no momentum.
  std::optional<double> momentum(std::size_t group = 0) const;
  /// Sets the momentum of one group, or by default of all. Their rules must have one.
  void set_momentum(double value, std::optional<std::size_t> group = {}) const;

  /// The state under the names that `model` has for the parameters (`state.0.weight.exp_avg`, and
  /// for 16-bit ones `master_weights.0.weight`), and each group's learning rate and momentum
  /// (`groups.0.lr`). The state is not copied.
  StateDict state_dict(const nn::Module& model) const;
  /// Master weights that are missing start from their parameters. An error lists all that does not
  /// fit, and changes nothing.
  void load_state_dict(const nn::Module& model, const StateDict& state) const;

 private:
  struct Contents;

  void take_step(const Gradients& gradients, const Tensor& skip) const;

  std::shared_ptr<Contents> contents_;
};

}  // namespace weft::optim

#pragma GCC visibility pop
