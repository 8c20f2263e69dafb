#pragma once

#include "ops/windows.h"

namespace weft::onnx {

/// The product of two quantized matrices, in f32. Their scales and zero points are single, or have
/// a value for each row of `a` or each column of `b`.
Tensor scaled_product(const Quantization& a, const Quantization& b);

// If both operands were dequantized from bytes in a way that allows it, these multiply the bytes.
// Otherwise they give an undefined tensor.

Tensor multiply_if_quantized(const Value& a, const Value& b, bool turns_a = false,
                             bool turns_b = false);
Tensor convolve_if_quantized(const Value& x, const Value& weight, const Windows& windows,
                             std::int64_t groups);

}  // namespace weft::onnx
