#include <weft/quantized.h>

#include "ops/activations.h"
#include "ops/integer_products.h"

namespace weft::onnx {
namespace {

Results matrix_product(const Call& call) {
  const Tensor quantized = multiply_if_quantized(call.value(0), call.value(1));
  return quantized.defined() ? quantized : matmul(call[0], call[1]);
}

NodeFunction matmul_op(NodeReader& node) {
  node.prepare_with([](Node& own, const ValueTable& values) {
    if (values[own.inputs[1]].product) own.function = values[own.inputs[1]].product;
  });
  return matrix_product;
}

Tensor scaled_by(const Tensor& x, double factor) { return factor == 1 ? x : x * factor; }

NodeFunction gemm(NodeReader& node) {
  return [alpha = node.number("alpha", 1), beta = node.number("beta", 1),
          turns_a = node.flag("transA"), turns_b = node.flag("transB")](const Call& call) {
    require_rank(call[0], 1, max_rank, "A");
    require_rank(call[1], 2, 2, "B");
    const bool is_turned = turns_a && call[0].dim() > 1;
    const Tensor a = is_turned ? call[0].transpose(-1, -2) : call[0];
    const Tensor b = turns_b ? call[1].t() : call[1];
    const Tensor c = beta == 0 ? Tensor() : call.optional(2);
    Tensor y = multiply_if_quantized(call.value(0), call.value(1), is_turned, turns_b);
    if (!y.defined() && alpha == 1 && beta == 1 && c.defined() && c.shape() == Shape{b.size(1)})
      return linear(a, b.t(), c);
    if (!y.defined()) y = matmul(a, b);
    const bool is_fractional = is_integer(a.dtype()) && (alpha != 1 || beta != 1);
    const auto wide = [&](const Tensor& x) { return is_fractional ? x.to(DType::f64) : x; };
    y = scaled_by(wide(y), alpha);
    return (c.defined() ? y + scaled_by(wide(c), beta).expand(y.shape()) : y).to(a.dtype());
  };
}

NodeFunction fused_gemm(NodeReader& node) {
  std::vector<double> parameters[2];
  if (node.has("activation_alpha")) parameters[0] = {node.number("activation_alpha")};
  const std::string_view second =
      node.text("activation") == "Selu" ? "activation_gamma" : "activation_beta";
  if (node.has(second)) parameters[1] = {node.number(second)};
  std::span<const double> alphas = parameters[0];
  std::span<const double> betas = parameters[1];
  return
      [activation = activation_named(node.text("activation"), alphas, betas),
       plain_one = gemm(node)](const Call& call) { return activation(plain_one(call)[0].tensor); };
}

NodeFunction fused_matmul(NodeReader& node) {
  const auto arranging = [&](std::string_view matrix, std::string_view batch) {
    return [turns = node.flag(matrix), moves = node.flag(batch)](Tensor x) {
      if (moves) x = x.movedim(0, -2);
      return turns && x.dim() > 1 ? x.transpose(-1, -2) : x;
    };
  };
  return [alpha = node.number("alpha", 1), left = arranging("transA", "transBatchA"),
          right = arranging("transB", "transBatchB")](const Call& call) {
    return scaled_by(matmul(left(call[0]), right(call[1])), alpha);
  };
}

Tensor gather_chosen(const Tensor& groups, const Tensor& chosen) {
  return index_select(groups, 0, chosen.flatten()).unflatten(0, chosen.shape());
}

NodeFunction grouped_matmul(NodeReader& node) {
  return [is_turned = node.flag("transB")](const Call& call) {
    const Tensor x = call[0];
    require_rank(x, 2, 2, "the input");
    require_rank(call[1], 3, 3, "the weights");
    const Tensor weights = is_turned ? call[1] : call[1].transpose(1, 2);
    // The product with chosen experts gives its weights no gradient, and takes only narrower
    // floats.
    const bool gathers = weights.requires_grad() || !is_floating_point(x.dtype()) ||
                         x.dtype() == DType::f64 || weights.numel() == 0 || call[2].numel() == 0;
    const Tensor chosen = call[2];
    const Tensor y =
        gathers ? matmul(gather_chosen(weights, chosen), x.unsqueeze(1).unsqueeze(-1)).squeeze(-1)
                : expert_linear(x.unsqueeze(1), QuantizedTensor(weights.contiguous()), chosen);
    return call.has(3) ? y + gather_chosen(call[3], chosen) : y;
  };
}

NodeFunction einstein_sum(NodeReader& node) {
  return [equation = node.text("equation")](const Call& call) {
    return einsum(equation, call.tensors()).to(call.spec(0).dtype);
  };
}

Results determinant(const Call& call) {
  // Decompositions run only on the CPU.
  return linalg::det(widened(call[0]).to(Device())).to(call.spec(0).dtype).to(call.device());
}

}  // namespace

Definitions product_ops() {
  constexpr OpFacts weighted = {.weights = {1, 2}};
  return {
      {"Det", plain<determinant>, 1, 1},
      {"Einsum", einstein_sum, 1, any_number},
      {"Gemm", gemm, 2, 3, weighted},
      {"GroupedMatMul", grouped_matmul, 3, 4},
      {"MatMul", matmul_op, 2, 2, weighted},
      {"com.microsoft::FusedGemm", fused_gemm, 2, 3, weighted},
      {"com.microsoft::FusedMatMul", fused_matmul, 2, 2, weighted},
  };
}

}  // namespace weft::onnx
