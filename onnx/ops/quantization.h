#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// `round(x / scale) + zero_point`, saturated to `dtype`. All three broadcast.
Tensor quantized(const Tensor& x, const Tensor& scale, const Tensor& zero_point, DType dtype);
/// `(codes - zero_point) * scale`, in f32 or f64.
Tensor dequantized(const Tensor& codes, const Tensor& scale, const Tensor& zero_point);

/// To u8, with the scale and the zero point that cover its values and 0.
Quantization quantized_dynamically(const Tensor& x);

/// With a scale at `position` and a zero point after it, each of one element.
Tensor quantized_as(const Call& call, std::size_t position, const Tensor& x, DType otherwise);

/// A scale or a zero point without axes if it has one element, and otherwise as it is.
Tensor per_tensor_if_single(const Tensor& parameter);

}  // namespace weft::onnx
