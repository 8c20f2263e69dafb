#pragma once

#include <cmath>
#include <cstdint>

#include <weft/nn/init.h>
#include <weft/ops/creation.h>

namespace weft::nn {

/// PyTorch's default for most weights and biases: uniform within ±1/√fan_in.
inline Tensor default_uniform(const Shape& shape, std::int64_t fan_in) {
  if (NoInit::is_active()) return empty(shape);
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return init::uniform_(empty(shape), -bound, bound);
}

}  // namespace weft::nn
