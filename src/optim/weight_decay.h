#pragma once

#include <weft/tile/math.h>

namespace weft::optim {

/// The gradient with an L2 penalty on the parameter. Without a penalty an infinite parameter, such
/// as a mask, must not turn into NaN.
inline tile::Value with_decay(tile::Value gradient, tile::Value parameter, tile::Value decay) {
  return where(decay == 0, gradient, gradient + decay * parameter);
}

}  // namespace weft::optim
