// The options that an op and its layer share.

#pragma once

#include <weft/ops/pooling.h>

#include "binding/binding.h"

namespace weft::python {

inline auto max_pool_keywords() {
  using O = MaxPoolOptions;
  return Keywords(Field{"stride", &O::stride}, Field{"padding", &O::padding},
                  Field{"dilation", &O::dilation}, Field{"ceil_mode", &O::ceil_mode});
}

inline auto avg_pool_keywords() {
  using O = AvgPoolOptions;
  return Keywords(Field{"stride", &O::stride}, Field{"padding", &O::padding},
                  Field{"ceil_mode", &O::ceil_mode},
                  Field{"count_include_pad", &O::count_include_pad});
}

}  // namespace weft::python
