// The CPU's products in f32. The GEMM widens 16-bit weights as it reads them, and blocks are
// decoded for it in slabs.

#include <algorithm>

#include "cpu/matmul/gemm.h"
#include "cpu/matmul/pack.h"
#include "cpu/scratch.h"
#include "ops/linalg/matrices.h"
#include "ops/quantized/cpu_product.h"
#include "ops/quantized/weight.h"

namespace weft {
namespace {

/// The last two axes of `x`.
cpu::AnyMatrix first_matrix(const Tensor& x) {
  return {address_of(x), x.dtype(), x.stride(-2), x.stride(-1)};
}

/// Completes `problem` with one of the weight's matrices as its b, and runs it.
void multiply_by_matrix(cpu::Gemm problem, const QuantizedTensor& weight, std::int64_t matrix,
                        bool is_transposed) {
  problem.columns = weight.size(is_transposed ? -2 : -1);
  problem.depth = weight.size(is_transposed ? -1 : -2);
  if (!definition_of(weight.format()).dtype) {
    return cpu::multiply_decoded(problem, block_rows_of(weight), matrix, is_transposed);
  }
  const cpu::AnyMatrix b = first_matrix(weight.data()).shifted(matrix * weight.data().stride(0));
  problem.b.first = is_transposed ? b.transposed() : b;
  cpu::gemm(problem);
}

}  // namespace

void multiply_in_floats(const Tensor& x, const LinearPart& part, bool is_transposed,
                        const cpu::Epilogue* epilogue) {
  cpu::Gemm problem;
  problem.rows = x.size(0);
  problem.a.first = first_matrix(x);
  problem.bias = part.bias.defined() ? address_of(part.bias) : nullptr;
  problem.c = address_of(part.result);
  problem.c_dtype = x.dtype();
  problem.epilogue = epilogue;
  problem.whole_columns = part.whole_rows;
  multiply_by_matrix(std::move(problem), part.weight, 0, is_transposed);
}

// The rows of one expert are gathered, so that its matrix is read once.
void multiply_experts_in_floats(const Tensor& x, const QuantizedTensor& weight,
                                const ExpertPairs& pairs, const Tensor& result,
                                bool is_transposed) {
  if (result.numel() == 0) return;
  const std::int64_t depth = x.size(1);
  const std::int64_t width = result.size(-1);
  const cpu::AnyMatrix all_rows = first_matrix(x);
  const std::vector<std::int64_t> order = pairs.sorted_by_expert();

  for (auto first = order.begin(); first != order.end();) {
    const std::int64_t expert = pairs.experts[*first];
    const auto end = std::find_if(first, order.end(),
                                  [&](std::int64_t pair) { return pairs.experts[pair] != expert; });
    const std::int64_t count = end - first;
    const cpu::Scratch<float> rows(count * depth);
    const cpu::Scratch<float> sums(count * width);
    for (std::int64_t i = 0; depth > 0 && i < count; ++i) {
      cpu::copy_matrix(all_rows.from(first[i] / pairs.per_row, 0), 1, depth, &rows[i * depth],
                       depth);
    }
    multiply_by_matrix(
        {.rows = count, .a = {cpu::any_matrix(rows.data(), depth)}, .c = sums.data()}, weight,
        expert, is_transposed);
    for (std::int64_t i = 0; i < count; ++i) {
      cpu::store_matrix<float>({&sums[i * width], width}, 1, width, address_of(result),
                               result.dtype(), first[i] * width, width);
    }
    first = end;
  }
}

}  // namespace weft
