#include <weft/optim/loss_scaler.h>

#include <weft/cancellation.h>
#include <weft/ops.h>

#include <cmath>

#include "core/dtypes.h"
#include "nn/arguments.h"
#include "nn/loading.h"

namespace weft::optim {
namespace {

struct ScalerState {
  Tensor scale;
  Tensor good_steps;
};

ScalerState state_after(const ScalerState& now, const Tensor& skipped,
                        const LossScalerOptions& options) {
  const Tensor good_steps = where(skipped, 0, now.good_steps + 1);
  const Tensor grows = good_steps >= options.growth_interval;
  const Tensor next = where(skipped, now.scale * options.backoff_factor,
                            where(grows, now.scale * options.growth_factor, now.scale));
  // From 0 or infinity there would be no way back.
  return {where(logical_and(isfinite(next), next > 0), next, now.scale),
          where(grows, 0, good_steps)};
}

void assign_state(const ScalerState& state, const ScalerState& values) {
  const Uncancellable both;
  state.scale.copy_(values.scale);
  state.good_steps.copy_(values.good_steps);
}

}  // namespace

LossScaler::LossScaler(const LossScalerOptions& options) : options_(options) {
  const OpScope scope("LossScaler");
  if (!std::isnormal(static_cast<float>(options.init_scale)) || options.init_scale < 0 ||
      !(options.growth_factor >= 1) ||
      !(options.backoff_factor > 0 && options.backoff_factor < 1)) {
    fail(
        ErrorKind::argument,
        "expected a positive init_scale, a growth_factor of 1 or more and a backoff_factor between "
        "0 and 1, got {}, {} and {}",
        options.init_scale, options.growth_factor, options.backoff_factor);
  }
  nn::at_least(1, options.growth_interval, "growth_interval");
  scale_ = full({}, options.init_scale, {DType::f32, options.device});
  good_steps_ = zeros({}, {DType::i64, options.device});
}

Tensor LossScaler::scale(const Tensor& loss) const {
  const OpScope scope("LossScaler::scale");
  require_floating(loss.spec());
  const DType wide = compute_dtype(loss.dtype());
  return loss.to(wide) * scale_.to(wide).to(loss.device());
}

Tensor LossScaler::unscale_(Gradients& gradients) const {
  const OpScope scope("LossScaler::unscale_");
  const NoGrad no_grad;
  Tensor overflowed = zeros({}, {DType::boolean, scale_.device()});
  Gradients unscaled;
  for (const auto& [parameter, gradient] : gradients) {
    const DType wide = compute_dtype(gradient.dtype());
    const Tensor divisor = scale_.to(wide).to(gradient.device());
    unscaled.set(parameter, (gradient.to(wide) / divisor).to(gradient.dtype()));
    overflowed = logical_or(overflowed, any_nonfinite(unscaled[parameter]).to(scale_.device()));
  }
  gradients = std::move(unscaled);
  return overflowed;
}

void LossScaler::update(const Tensor& skipped) const {
  const OpScope scope("LossScaler::update");
  const ScalerState state = {scale_, good_steps_};
  assign_state(state, state_after(state, skipped, options_));
}

Tensor LossScaler::step(const Optimizer& optimizer, Gradients gradients) const {
  Tensor skipped = unscale_(gradients);
  // This allocates, so it comes before the parameters change.
  const ScalerState state = {scale_, good_steps_};
  const ScalerState next = state_after(state, skipped, options_);
  const Uncancellable all_or_nothing;
  optimizer.step_unless(skipped, gradients);
  assign_state(state, next);
  return skipped;
}

StateDict LossScaler::state_dict() const {
  return {{"scale", scale_}, {"growth_tracker", good_steps_}};
}

void LossScaler::load_state_dict(const StateDict& state) const {
  const OpScope scope("load_state_dict");
  nn::commit_load(state_dict(), nn::prepare_load(state_dict(), state).values);
}

}  // namespace weft::optim
