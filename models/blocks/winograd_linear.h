#pragma once

#include <weft/nn/linear.h>

namespace weft::models {

/// Calls `layer`. Where no gradient is needed, a plan on a processor that gains by it multiplies
/// f32 with Winograd's inner product. A result's error is then a few roundings of |x| |w|, the
/// product of the norms of its two rows, and not of the sum of its terms' magnitudes.
Tensor call_linear(const nn::Linear& layer, const Tensor& x);

}  // namespace weft::models
