// The products with quantized weights on the CPU. In all of them `x` is a matrix of f32, f16 or
// bf16 with any strides, and a result is contiguous, has that dtype, and may have any leading axes.
// Blocks are contiguous.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <weft/quantized.h>

namespace weft {

namespace cpu {
class Epilogue;
}

/// One weight of `linear_each`.
struct LinearPart {
  QuantizedTensor weight;
  Tensor bias;  ///< Contiguous f32, or undefined.
  Tensor result;
  /// If the weight is a slab of a larger one, the rows of that.
  std::int64_t whole_rows = 0;
};

/// Which expert multiplies which row. A pair is one token with one of its experts, and has a row of
/// the result.
struct ExpertPairs {
  std::span<const std::int64_t> experts;  ///< One for each pair, in range.
  /// Pair p takes row p / `per_row` of x.
  std::int64_t per_row;

  /// The pairs' numbers, with those of each expert together.
  std::vector<std::int64_t> sorted_by_expert() const;
};

// The forwards, which choose the fastest kernel and may round the activations. An epilogue is for
// the first result, and gets all of its blocks or none.

void linear_on_cpu(const Tensor& x, std::span<const LinearPart> parts,
                   const cpu::Epilogue* epilogue);

void expert_linear_on_cpu(const Tensor& x, const QuantizedTensor& weight, const ExpertPairs& pairs,
                          const Tensor& result);

// Products in f32, for every format. With `is_transposed` they multiply by the weight's transpose,
// as the forwards do, and otherwise by the weight, as their gradients do.

void multiply_in_floats(const Tensor& x, const LinearPart& part, bool is_transposed,
                        const cpu::Epilogue* epilogue);

void multiply_experts_in_floats(const Tensor& x, const QuantizedTensor& weight,
                                const ExpertPairs& pairs, const Tensor& result, bool is_transposed);

}  // namespace weft
