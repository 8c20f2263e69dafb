// Replaces what people and exporters write out by hand with the fused ops that compute the same.

#include <weft/ops/linalg.h>

#include "plan/passes/fused_map.h"
#include "plan/passes/matcher.h"
#include "plan/passes/passes.h"

namespace weft::plan {
namespace {

/// A product with a matrix, and then a value for each column added to it, is a linear layer.
void match_linear(Matcher& matcher, int position) {
  const Step& product = matcher.step(position);
  const int root = matcher.only_reader_of(position);
  if (root < 0 || product.in[1].dim() != 2 || !is_floating_point(product.in[1].dtype())) return;
  const Term sum = matcher.term_of(matcher.step(root).out[0]);
  if (sum.opcode != tile::Opcode::add || sum.tensor.spec() != product.out[0].spec()) return;
  const int own = matcher.operand_of(sum, 0).is(product.out[0]) ? 0 : 1;
  const Tensor bias = matcher.operand_of(sum, 1 - own).tensor;
  const Tensor& weight = product.in[1];
  if (!matcher.operand_of(sum, own).is(product.out[0]) || !bias.defined() ||
      bias.shape() != Shape{weight.size(1)} || bias.dtype() != weight.dtype() ||
      buffer_of(bias) == buffer_of(product.out[0])) {
    return;
  }
  matcher.replace(root, {product.in[0], weight, bias},
                  [&] { return Tensors{linear(product.in[0], weight.t(), bias)}; });
}

/// Offers zero padding to the op that reads it, such as a convolution.
void match_padding(Matcher& matcher, int position, const Shape& before) {
  const int root = matcher.only_reader_of(position);
  if (root < 0) return;
  const Step& padding = matcher.step(position);
  const Step& reader = matcher.step(root);
  if (!is_same_operand(reader.in[0], padding.out[0]) ||
      std::ranges::count(reader.in, buffer_of(padding.out[0]), buffer_of) > 1) {
    return;
  }
  Tensors leaves = reader.in;
  leaves[0] = padding.in[0];
  matcher.replace(root, leaves,
                  [&] { return reader.op->fold_padding(reader.in, leaves[0], before); });
}

}  // namespace

void recognize_patterns(Graph& graph) {
  Matcher matcher(graph);
  for (int position = 0; position < matcher.size(); ++position) {
    const Step& step = matcher.step(position);
    if (step.out.size() != 1) continue;
    if (matcher.function_of(position)) {
      match_gelu(matcher, position);
    } else if (const std::optional<KnownOp> known = known_op_of(step); !known) {
      match_norm(matcher, position);
    } else if (known->kind == KnownOp::Kind::softmax) {
      match_attention(matcher, position);
    } else if (known->kind == KnownOp::Kind::matmul) {
      match_linear(matcher, position);
    } else if (known->kind == KnownOp::Kind::zero_padding) {
      match_padding(matcher, position, known->before);
    }
  }
  matcher.finish();
}

}  // namespace weft::plan
