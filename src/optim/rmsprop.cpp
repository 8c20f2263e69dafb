#include <weft/optim/algorithms.h>

#include <functional>

#include "nn/arguments.h"
#include "optim/update_kernel.h"
#include "optim/weight_decay.h"

namespace weft::optim {
namespace {

using tile::Value;
using tile::Values;

/// The tensors that an update writes. The options decide which of the last two there are.
struct RMSpropState {
  Value p;
  Value mean_square;
  std::optional<Value> mean = {};
  std::optional<Value> buffer = {};
};

/// What an update only reads.
struct RMSpropInputs {
  Value gradient;
  Value lr;
  Value rate;  ///< 1 - alpha, taken in f64.
  Value eps;
  Value decay;
  Value momentum = 0;
};

Values rmsprop(RMSpropState w, const RMSpropInputs& r) {
  const Value g = with_decay(r.gradient, w.p, r.decay);
  w.mean_square = (1 - r.rate) * w.mean_square + r.rate * g * g;
  if (w.mean) w.mean = *w.mean + r.rate * (g - *w.mean);
  // Under a steady gradient, rounding can take the variance below zero.
  const Value spread = w.mean ? maximum(w.mean_square - square(*w.mean), 0) : w.mean_square;
  const Value scaled = g / (sqrt(spread) + r.eps);
  if (w.buffer) w.buffer = r.momentum * *w.buffer + scaled;

  Values results = {w.p - r.lr * w.buffer.value_or(scaled), w.mean_square};
  if (w.mean) results.push_back(*w.mean);
  if (w.buffer) results.push_back(*w.buffer);
  return results;
}

constinit UpdateKernel plain_rmsprop("rmsprop", [](Value p, Value mean_square, Value g, Value lr,
                                                   Value rate, Value eps, Value decay) {
  return rmsprop({p, mean_square}, {g, lr, rate, eps, decay});
});

constinit UpdateKernel centered_rmsprop("rmsprop", [](Value p, Value mean_square, Value mean,
                                                      Value g, Value lr, Value rate, Value eps,
                                                      Value decay) {
  return rmsprop({p, mean_square, mean}, {g, lr, rate, eps, decay});
});

constinit UpdateKernel momentum_rmsprop("rmsprop", [](Value p, Value mean_square, Value buffer,
                                                      Value g, Value lr, Value rate, Value eps,
                                                      Value decay, Value momentum) {
  return rmsprop({p, mean_square, {}, buffer}, {g, lr, rate, eps, decay, momentum});
});

constinit UpdateKernel centered_momentum_rmsprop("rmsprop", [](Value p, Value mean_square,
                                                               Value mean, Value buffer, Value g,
                                                               Value lr, Value rate, Value eps,
                                                               Value decay, Value momentum) {
  return rmsprop({p, mean_square, mean, buffer}, {g, lr, rate, eps, decay, momentum});
});

void rmsprop_update(const RMSpropOptions& options, const Update& u, const Tensor& skip) {
  const Tensor& p = u.parameter;
  const Tensors& s = u.state;
  const double rate = 1 - options.alpha;
  const double eps = options.eps;
  const double decay = options.weight_decay;
  if (options.momentum != 0 && options.centered) {
    centered_momentum_rmsprop(skip, p, s[0], s[1], s[2], u.gradient, u.lr, rate, eps, decay,
                              u.momentum);
  } else if (options.momentum != 0) {
    momentum_rmsprop(skip, p, s[0], s[1], u.gradient, u.lr, rate, eps, decay, u.momentum);
  } else if (options.centered) {
    centered_rmsprop(skip, p, s[0], s[1], u.gradient, u.lr, rate, eps, decay);
  } else {
    plain_rmsprop(skip, p, s[0], u.gradient, u.lr, rate, eps, decay);
  }
}

}  // namespace

RMSprop::RMSprop(const Tensors& parameters, const RMSpropOptions& options) {
  add_group(parameters, options);
}

void RMSprop::add_group(const Tensors& parameters, const RMSpropOptions& options) const {
  const OpScope scope("RMSprop");
  nn::decay_rate(options.alpha, "alpha");
  nn::not_negative(options.eps, "eps");
  nn::not_negative(options.weight_decay, "weight_decay");
  Rule rule = {.lr = options.lr, .state = {"square_avg"}};
  rule.update = FusedUpdate{std::bind_front(rmsprop_update, options)};
  if (options.centered) rule.state.emplace_back("grad_avg");
  if (options.momentum != 0) {
    rule.momentum = options.momentum;
    rule.state.emplace_back("momentum_buffer");
  }
  Optimizer::add_group(parameters, std::move(rule));
}

}  // namespace weft::optim
