#pragma once

#include <algorithm>

#include <weft/autocast.h>
#include <weft/tensor.h>

namespace weft {

/// Runs an op that `Autocast` applies to: `op` takes the operands, narrowed if need be.
template <class Function>
Tensor with_autocast(Tensors operands, const Function& op) {
  const std::optional<DType> narrow = Autocast::dtype();
  const auto is_f32 = [](const Tensor& x) { return x.defined() && x.dtype() == DType::f32; };
  const auto fits = [&](const Tensor& x) {
    return !x.defined() || is_f32(x) || x.dtype() == narrow;
  };
  if (!narrow || !std::any_of(operands.begin(), operands.end(), is_f32) ||
      !std::all_of(operands.begin(), operands.end(), fits)) {
    return op(operands);
  }
  const Autocast off({});
  for (Tensor& x : operands) {
    if (x.defined()) x = x.to(*narrow);
  }
  return op(operands).to(DType::f32);
}

}  // namespace weft
