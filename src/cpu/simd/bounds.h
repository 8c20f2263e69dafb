#pragma once

#include <limits>

namespace weft::cpu {

/// min(max(x, low), high), which keeps NaN. Neither bound is NaN.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

}  // namespace weft::cpu
