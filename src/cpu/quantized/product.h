// Products of f32 activations with quantized weights, on all threads.

#pragma once

#include <cstdint>
#include <span>

#include "cpu/quantized/kernels.h"

namespace weft::cpu {

class Epilogue;

/// y = x times the transpose of the weight, plus the bias.
struct QuantizedProduct {
  BlockLayout layout;
  const std::byte* weight;  ///< [outputs, depth]
  bool is_interleaved;
  std::int64_t tokens;
  std::int64_t outputs;
  std::int64_t depth;  ///< Not 0.
  const float* x;      ///< [tokens, depth], with contiguous rows.
  std::int64_t x_stride;
  const float* bias;  ///< Optional.
  float* y;           ///< Contiguous [tokens, outputs].
  const Epilogue* epilogue = nullptr;
};

/// Runs all products in one parallel loop. Neighbours with the same `x` round it once. A token's
/// result depends neither on the number of threads nor on the other tokens.
void multiply_quantized(std::span<const QuantizedProduct> products,
                        const IntegerKernels& kernels = best_integer_kernels());

}  // namespace weft::cpu
