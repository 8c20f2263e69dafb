#pragma once

#include <limits>

namespace weft::cpu {

/// The limits of a clamp, min(max(x, low), high), which keeps NaN. Neither limit is NaN.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

}  // namespace weft::cpu
