#include "ops/definitions.h"

namespace weft::onnx {
namespace {

template <bool TakesLogits>
NodeFunction likelihood_loss(NodeReader& node) {
  const std::string_view name = node.choice("reduction", {"mean", "sum", "none"});
  const Reduction total = name == "sum" ? Reduction::sum : Reduction::mean;
  return [reduction = name == "none" ? Reduction::none : total,
          ignored = node.integer("ignore_index", std::numeric_limits<std::int64_t>::min())](
             const Call& call) {
    const DType dtype = call.spec(0).dtype;
    const Tensor scores = TakesLogits ? log_softmax(widened(call[0]), 1) : widened(call[0]);
    const Tensor loss =
        nll_loss(scores, call[1].to(DType::i64), {widened(call.optional(2)), ignored, reduction});
    return Tensors{loss.to(dtype), scores.to(dtype)};
  };
}

}  // namespace

Definitions loss_ops() {
  return {
      {"NegativeLogLikelihoodLoss", likelihood_loss<false>, 2, 3, {.fixed = {2}}},
      {"SoftmaxCrossEntropyLoss", likelihood_loss<true>, 2, 3, {.fixed = {2}}},
  };
}

}  // namespace weft::onnx
