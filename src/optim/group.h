#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <weft/optim/optimizer.h>

namespace weft::optim {

/// Starts the names of the master weights in an optimizer's state dict.
inline constexpr std::string_view master_prefix = "master_weights.";

/// What is kept for one parameter.
struct Slot {
  Tensor parameter;
  Tensor step;
  Tensors state;
  /// For a 16-bit parameter, the f32 copy that updates go to. The parameter is its rounding.
  Tensor master = {};
};

/// A group's learning rate and momentum as kernels read them. They are tensors so that a recorded
/// step sees later changes, and there is a pair for each dtype and device in the group.
struct Rates {
  Tensor lr;
  Tensor momentum;
};

/// Parameters that share a rule.
struct Group {
  void add(const Tensor& parameter);
  Rates rates_for(const Tensor& parameter);
  /// Writes the rule's learning rate and momentum to all of `rates`.
  void publish_rates() const;
  /// Brings the state after a parameter that `Module::to` has converted or moved.
  void follow(Slot& slot);

  Rule rule;
  std::optional<double> initial_lr = {};
  std::vector<Slot> slots = {};
  std::vector<Rates> rates = {};
};

/// Updates every parameter that has a gradient, or throws and updates none. `skip` is undefined,
/// or a bool without axes.
void step_groups(std::span<Group> groups, const Gradients& gradients, const Tensor& skip);

}  // namespace weft::optim
