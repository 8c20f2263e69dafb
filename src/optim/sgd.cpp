#include <weft/optim/algorithms.h>

#include <functional>

#include "nn/arguments.h"
#include "optim/update_kernel.h"
#include "optim/weight_decay.h"

namespace weft::optim {
namespace {

using tile::Value;
using tile::Values;

constinit UpdateKernel plain_sgd("sgd", [](Value p, Value gradient, Value lr, Value decay) {
  return p - lr * with_decay(gradient, p, decay);
});

constinit UpdateKernel momentum_sgd("sgd", [](Value p, Value buffer, Value gradient, Value step,
                                              Value lr, Value momentum, Value decay,
                                              Value undamped) {
  const Value g = with_decay(gradient, p, decay);
  // The buffer starts as the first gradient, which is not damped.
  buffer = momentum * buffer + where(step == 1, 1, undamped) * g;
  return Values{p - lr * buffer, buffer};
});

constinit UpdateKernel nesterov_sgd("sgd", [](Value p, Value buffer, Value gradient, Value lr,
                                              Value momentum, Value decay) {
  const Value g = with_decay(gradient, p, decay);
  buffer = momentum * buffer + g;
  return Values{p - lr * (g + momentum * buffer), buffer};
});

void sgd_update(const SGDOptions& options, const Update& u, const Tensor& skip) {
  const double decay = options.weight_decay;
  if (options.momentum == 0) {
    plain_sgd(skip, u.parameter, u.gradient, u.lr, decay);
  } else if (options.nesterov) {
    nesterov_sgd(skip, u.parameter, u.state[0], u.gradient, u.lr, u.momentum, decay);
  } else {
    momentum_sgd(skip, u.parameter, u.state[0], u.gradient, u.step, u.lr, u.momentum, decay,
                 1 - options.dampening);
  }
}

}  // namespace

SGD::SGD(const Tensors& parameters, const SGDOptions& options) { add_group(parameters, options); }

void SGD::add_group(const Tensors& parameters, const SGDOptions& options) const {
  const OpScope scope("SGD");
  nn::not_negative(options.weight_decay, "weight_decay");
  nn::fraction(options.dampening, "dampening");
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail(ErrorKind::argument, "nesterov needs a momentum, and no dampening");
  }
  Rule rule = {.lr = options.lr, .update = FusedUpdate{std::bind_front(sgd_update, options)}};
  if (options.momentum != 0) {
    rule.momentum = options.momentum;
    rule.state = {"momentum_buffer"};
  }
  Optimizer::add_group(parameters, std::move(rule));
}

}  // namespace weft::optim
