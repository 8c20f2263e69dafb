// Chooses the CPU's kernel for each forward product.

#include "ops/quantized/cpu_product.h"

namespace weft {

void linear_on_cpu(const Tensor& x, std::span<const LinearPart> parts,
                   const cpu::Epilogue* epilogue) {
  for (const LinearPart& part : parts) {
    multiply_in_floats(x, part, true, &part == parts.data() ? epilogue : nullptr);
  }
}

void expert_linear_on_cpu(const Tensor& x, const QuantizedTensor& weight, const ExpertPairs& pairs,
                          const Tensor& result, const cpu::Epilogue* /*epilogue*/) {
  multiply_experts_in_floats(x, weight, pairs, result, true);
}

}  // namespace weft
