#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// Pads the last `before.size()` axes with a number, or with a tensor of one element. Negative
/// amounts crop. With none it gives `x` itself.
Tensor padded(const Tensor& x, const Shape& before, const Shape& after, const Operand& value = 0);

}  // namespace weft::onnx
