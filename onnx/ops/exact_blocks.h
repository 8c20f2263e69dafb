// Weights in blocks that hold a file's codes, scales and zero points without rounding.

#pragma once

#include <weft/quantized.h>

namespace weft::onnx {

struct ExactBlocks {
  /// A block starts with an f32 scale and an f32 zero point. Its codes follow, the lowest bits
  /// first.
  static constexpr std::int64_t header_bytes = 8;

  std::int64_t block_bytes() const { return header_bytes + size * bits / 8; }
  const BlockFormat& format() const;

  /// `linear` with a weight in `format()`. It rounds nothing, and is several times as fast on the
  /// CPU.
  Tensor linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias) const;

  int bits;           ///< 2, 4 or 8.
  std::int64_t size;  ///< A multiple of 8.
};

}  // namespace weft::onnx
