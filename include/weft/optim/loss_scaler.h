#pragma once

#include <cstdint>

#include <weft/autograd.h>
#include <weft/optim/optimizer.h>
#include <weft/state_dict.h>

#pragma GCC visibility push(default)

namespace weft::optim {

struct LossScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The scale grows after this many steps in a row that were not skipped.
  std::int64_t growth_interval = 2000;
  Device device = {};
};

/// Keeps small gradients from vanishing in f16, by scaling the loss up as far as no gradient
/// overflows. All its state is in tensors and it reads none, so it works in a compiled step.
///
///     Gradients gradients = backward(scaler.scale(loss));
///     scaler.step(adam, gradients);
///
/// It is a handle: copies share the state.
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  // With no move constructor, a handle that was moved from stays valid.
  LossScaler(const LossScaler&) = default;
  LossScaler& operator=(const LossScaler&) = default;
  ~LossScaler() = default;

  Tensor scale(const Tensor& loss) const;

  /// Unscales the gradients, steps unless one is not finite, and updates the scale. Gives whether
  /// it skipped, as a bool on the device. If it throws, nothing has changed.
  Tensor step(const Optimizer& optimizer, Gradients gradients) const;

  // The parts of `step`, for clipping between them or for several optimizers.

  /// Gives whether any gradient is not finite, which is for `Optimizer::step_unless`.
  Tensor unscale_(Gradients& gradients) const;
  void update(const Tensor& skipped) const;

  /// `scale` and `growth_tracker`, which are not copied.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state) const;

 private:
  LossScalerOptions options_;
  Tensor scale_;
  Tensor good_steps_;
};

}  // namespace weft::optim

#pragma GCC visibility pop
