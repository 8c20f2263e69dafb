#include "optim/group.h"

#include <weft/ops/creation.h>

#include "core/dtypes.h"
#include "dispatch/recorder.h"
#include "optim/master_weights.h"

namespace weft::optim {
namespace {

TensorOptions state_options(const Tensor& parameter) {
  return {.dtype = compute_dtype(parameter.dtype()), .device = parameter.device()};
}

bool suits(const Tensor& state, const Tensor& parameter) {
  return state.dtype() == compute_dtype(parameter.dtype()) && state.device() == parameter.device();
}

}  // namespace

void Group::add(const Tensor& parameter) {
  const TensorOptions options = state_options(parameter);
  Tensors state(rule.state.size());
  for (Tensor& tensor : state) tensor = zeros(parameter.shape(), options);
  slots.push_back({parameter, zeros({}, options), std::move(state), make_master(parameter)});
  rates_for(parameter);
}

Rates Group::rates_for(const Tensor& parameter) {
  for (const Rates& known : rates) {
    if (suits(known.lr, parameter)) return known;
  }
  const TensorOptions options = state_options(parameter);
  return rates.emplace_back(Rates{full({}, rule.lr, options),
                                  rule.momentum ? full({}, *rule.momentum, options) : Tensor()});
}

void Group::publish_rates() const {
  for (const Rates& known : rates) {
    known.lr.fill_(rule.lr);
    if (rule.momentum) known.momentum.fill_(*rule.momentum);
  }
}

void Group::follow(Slot& slot) {
  const Tensor& parameter = slot.parameter;
  if (suits(slot.step, parameter) && slot.master.defined() == needs_master(parameter)) return;
  const Recording at_once(nullptr);
  const auto moved = [&](const Tensor& tensor) {
    return tensor.to(compute_dtype(parameter.dtype())).to(parameter.device());
  };
  rates_for(parameter);
  for (Tensor& tensor : slot.state) tensor = moved(tensor);
  const bool keeps_master = slot.master.defined() && needs_master(parameter);
  slot.master = keeps_master ? moved(slot.master) : make_master(parameter);
  slot.step = moved(slot.step);
}

}  // namespace weft::optim
