#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// Fills a vector with evenly spaced values: the first half counted from `first`, and the second
/// back from `last`. They are integers unless `step` is an f64, in which case `out` holds floats.
void sequence(const Tensor& out, Scalar first, Scalar step, Scalar last);

}  // namespace weft::portable
