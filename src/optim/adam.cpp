#include <weft/optim/algorithms.h>

#include "nn/arguments.h"
#include "optim/update_kernel.h"
#include "optim/weight_decay.h"

namespace weft::optim {
namespace {

using tile::Value;
using tile::Values;

/// What is the same for all elements.
struct Uniforms {
  Value step;
  Value lr;
  Value beta1;
  /// 1 - beta2, taken in f64: in f32, 1 - 0.999 would keep only four digits.
  Value rate2;
  Value eps;
  Value l2;         ///< Adam's weight decay.
  Value shrinkage;  ///< AdamW's.
};

/// The new parameter and running means, and with `peak` the new maximum of the second mean.
Values adam(Value p, Value mean, Value mean_square, std::optional<Value> peak, Value gradient,
            const Uniforms& u) {
  const Value g = with_decay(gradient, p, u.l2);
  mean = mean + (1 - u.beta1) * (g - mean);
  mean_square = (1 - u.rate2) * mean_square + u.rate2 * g * g;
  if (peak) peak = maximum(*peak, mean_square);

  // Each correction is 1 - beta^step, without the cancellation.
  const Value correction1 = -expm1(u.step * log(u.beta1));
  const Value correction2 = -expm1(u.step * log1p(-u.rate2));
  const Value scale = sqrt(peak.value_or(mean_square)) * (1 / sqrt(correction2)) + u.eps;
  Values results = {p * (1 - u.lr * u.shrinkage) - u.lr / correction1 * mean / scale, mean,
                    mean_square};
  if (peak) results.push_back(*peak);
  return results;
}

constexpr auto adam_expression = [](Value p, Value mean, Value mean_square, Value gradient,
                                    Value step, Value lr, Value beta1, Value rate2, Value eps,
                                    Value l2, Value shrinkage) {
  return adam(p, mean, mean_square, {}, gradient, {step, lr, beta1, rate2, eps, l2, shrinkage});
};

constexpr auto amsgrad_expression = [](Value p, Value mean, Value mean_square, Value peak,
                                       Value gradient, Value step, Value lr, Value beta1,
                                       Value rate2, Value eps, Value l2, Value shrinkage) {
  return adam(p, mean, mean_square, peak, gradient, {step, lr, beta1, rate2, eps, l2, shrinkage});
};

constinit UpdateKernel plain_adam("adam", adam_expression);
constinit UpdateKernel amsgrad_adam("adam", amsgrad_expression);

template <class Options>
Rule adam_rule(const Options& options) {
  constexpr bool decoupled = std::same_as<Options, AdamWOptions>;
  const double decay = nn::not_negative(options.weight_decay, "weight_decay");
  const double l2 = decoupled ? 0 : decay;
  const double shrinkage = decoupled ? decay : 0;
  const double rate2 = 1 - nn::decay_rate(options.betas[1], "betas[1]");
  const double eps = nn::not_negative(options.eps, "eps");

  Rule rule = {.lr = options.lr,
               .momentum = nn::decay_rate(options.betas[0], "betas[0]"),
               .state = {"exp_avg", "exp_avg_sq"}};
  const bool amsgrad = options.amsgrad;
  if (amsgrad) rule.state.emplace_back("max_exp_avg_sq");
  rule.update = FusedUpdate{[=](const Update& u, const Tensor& skip) {
    if (amsgrad) {
      amsgrad_adam(skip, u.parameter, u.state[0], u.state[1], u.state[2], u.gradient, u.step, u.lr,
                   u.momentum, rate2, eps, l2, shrinkage);
    } else {
      plain_adam(skip, u.parameter, u.state[0], u.state[1], u.gradient, u.step, u.lr, u.momentum,
                 rate2, eps, l2, shrinkage);
    }
  }};
  return rule;
}

}  // namespace

Adam::Adam(const Tensors& parameters, const AdamOptions& options) {
  add_group(parameters, options);
}

void Adam::add_group(const Tensors& parameters, const AdamOptions& options) const {
  const OpScope scope("Adam");
  Optimizer::add_group(parameters, adam_rule(options));
}

AdamW::AdamW(const Tensors& parameters, const AdamWOptions& options) {
  add_group(parameters, options);
}

void AdamW::add_group(const Tensors& parameters, const AdamWOptions& options) const {
  const OpScope scope("AdamW");
  Optimizer::add_group(parameters, adam_rule(options));
}

}  // namespace weft::optim
