#pragma once

#include <string_view>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// The matrix product of the last two axes, broadcast over the others. Vectors act as in PyTorch.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

/// x times the transpose of `weight` ([out, in]), plus `bias` ([out], or one value for all). A
/// weight of the shape [in] gives one output, without an axis for it.
[[nodiscard]] Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Sums of products in Einstein's notation: `einsum("bij,bjk->bik", {a, b})`.
[[nodiscard]] Tensor einsum(std::string_view equation, const Tensors& operands);

}  // namespace weft

#pragma GCC visibility pop
