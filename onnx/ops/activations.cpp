#include "ops/activations.h"

#include <algorithm>
#include <cctype>

namespace weft::onnx {
namespace {

Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) {
  return clamp(widened(x) * alpha + beta, 0, 1).to(x.dtype());
}

Tensor thresholded_relu(const Tensor& x, double alpha) { return where(x > alpha, x, 0); }

Tensor swish(const Tensor& x, double alpha) {
  return alpha == 1 ? silu(x) : (widened(x) * sigmoid(widened(x) * alpha)).to(x.dtype());
}

/// For an activation with one parameter, whose default is given in thousandths.
template <Tensor (*Function)(const Tensor&, double), int Default>
NodeFunction with_alpha(NodeReader& node) {
  const double alpha = node.number("alpha", static_cast<float>(Default / 1000.0));
  return [=](const Call& call) { return Function(call[0], alpha); };
}

NodeFunction hard_sigmoid_op(NodeReader& node) {
  return [alpha = node.number("alpha", 0.2F), beta = node.number("beta", 0.5)](const Call& call) {
    return hard_sigmoid(call[0], alpha, beta);
  };
}

constexpr double selu_alpha = 1.67326319F;
constexpr double selu_gamma = 1.05070102F;

Tensor scaled_elu(const Tensor& x, double alpha, double gamma) {
  return (elu(widened(x), alpha) * gamma).to(x.dtype());
}

NodeFunction scaled_elu_op(NodeReader& node) {
  node.require_version(6);
  return [alpha = node.number("alpha", selu_alpha), gamma = node.number("gamma", selu_gamma)](
             const Call& call) { return scaled_elu(call[0], alpha, gamma); };
}

NodeFunction shrink(NodeReader& node) {
  return [bias = node.number("bias", 0), limit = node.number("lambd", 0.5)](const Call& call) {
    const Tensor x = is_integer(call[0].dtype()) ? call[0].to(DType::f64) : call[0];
    return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).to(call[0].dtype());
  };
}

NodeFunction parametric_relu(NodeReader& node) {
  node.require_version(7);
  return [](const Call& call) { return where(call[0] < 0, call[0] * call[1], call[0]); };
}

GeluOptions gelu_options(NodeReader& node) {
  const bool is_exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return {is_exact ? GeluApproximation::none : GeluApproximation::tanh};
}

NodeFunction gelu_op(NodeReader& node) {
  return [options = gelu_options(node)](const Call& call) { return gelu(call[0], options); };
}

template <GeluApproximation Form>
Results biased_gelu(const Call& call) {
  return gelu(call.has(1) ? call[0] + call[1] : call[0], {Form});
}

Tensor gated(const Call& call, const Tensor& gate) {
  if (call[0].shape() != call[1].shape())
    fail(ErrorKind::shape, "the gate {} and the value {} differ in shape", call.spec(0),
         call.spec(1));
  return (gate * widened(call[1])).to(call[0].dtype());
}

NodeFunction gated_gelu(NodeReader& node) {
  return [options = gelu_options(node)](const Call& call) {
    return gated(call, gelu(widened(call[0]), options));
  };
}

NodeFunction gated_swish(NodeReader& node) {
  return [alpha = node.number("alpha", 1)](const Call& call) {
    return gated(call, swish(widened(call[0]), alpha));
  };
}

Results biased_split_gelu(const Call& call) {
  const Tensor x = call[0] + call[1];
  const std::int64_t half = x.size(-1) / 2;
  return x.slice(-1, 0, half) * gelu(x.slice(-1, half));
}

Results add_bias_and_skip(const Call& call) { return call[0] + call[1] + call[2]; }

Tensor hardmax(const Tensor& x, std::int64_t axis) {
  if (x.numel() == 0) return x;
  const Tensor places = arange(x.size(axis), {.device = x.device()});
  return (argmax(x, axis, {true}) == along_axis(places, static_cast<int>(axis), x.dim()))
      .to(x.dtype());
}

/// Before opset 13, these take all axes from `axis` on as one.
template <Tensor (*Function)(const Tensor&, std::int64_t)>
NodeFunction over_axis(NodeReader& node) {
  const bool flattens = node.version() < 13;
  return [=, given = node.integer("axis", flattens ? 1 : -1)](const Call& call) {
    const Tensor x = call[0];
    const int axis = checked_axis(given, x.dim());
    if (!flattens || axis == x.dim() - 1) return Function(x, axis);
    return Function(x.flatten(axis), axis).view(x.shape());
  };
}

}  // namespace

Activation activation_named(std::string name, std::span<const double>& alphas,
                            std::span<const double>& betas) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto take = [](std::span<const double>& list, double otherwise) {
    if (list.empty()) return otherwise;
    return std::exchange(list, list.subspan(1))[0];
  };
  using Plain = Tensor (*)(const Tensor&);
  for (const auto& [known, function] :
       std::initializer_list<std::pair<std::string_view, Plain>>{{"relu", relu},
                                                                 {"tanh", tanh},
                                                                 {"sigmoid", sigmoid},
                                                                 {"softsign", softsign},
                                                                 {"softplus", softplus},
                                                                 {"hardswish", hardswish}}) {
    if (name == known) return function;
  }
  using Parametric = Tensor (*)(const Tensor&, double);
  const auto with = [&](Parametric function, double otherwise) {
    return [=, alpha = take(alphas, otherwise)](const Tensor& x) { return function(x, alpha); };
  };
  if (name == "leakyrelu") return with(leaky_relu, 0.01F);
  if (name == "elu") return with(elu, 1);
  if (name == "thresholdedrelu") return with(thresholded_relu, 1);
  if (name == "selu") {
    return [alpha = take(alphas, selu_alpha), gamma = take(betas, selu_gamma)](const Tensor& x) {
      return scaled_elu(x, alpha, gamma);
    };
  }
  const bool is_hard = name == "hardsigmoid";
  if (!is_hard && name != "affine" && name != "scaledtanh" && name != "clip")
    fail(ErrorKind::unsupported, "the activation '{:.200}' is not supported", name);
  const double alpha = take(alphas, is_hard ? 0.2F : 1);
  const double beta = take(betas, is_hard ? 0.5 : (name == "affine" ? 0 : 1));
  return [=](const Tensor& x) {
    if (name == "clip") return clamp(x, alpha, beta);
    if (name == "scaledtanh") return tanh(x * beta) * alpha;
    return is_hard ? hard_sigmoid(x, alpha, beta) : x * alpha + beta;
  };
}

Definitions activation_ops() {
  using Form = GeluApproximation;
  return {
      {"Celu", with_alpha<celu, 1000>, 1, 1},
      {"Elu", with_alpha<elu, 1000>, 1, 1},
      {"GeGLU", gated_gelu, 2, 2},
      {"Gelu", gelu_op, 1, 1},
      {"Hardmax", over_axis<hardmax>, 1, 1},
      {"HardSigmoid", hard_sigmoid_op, 1, 1},
      {"HardSwish", unary<hardswish>, 1, 1},
      {"LeakyRelu", with_alpha<leaky_relu, 10>, 1, 1},
      {"LogSoftmax", over_axis<log_softmax>, 1, 1},
      {"Mish", unary<mish>, 1, 1},
      {"PRelu", parametric_relu, 2, 2, {.weights = {1}}},
      {"Relu", unary<relu>, 1, 1},
      {"Selu", scaled_elu_op, 1, 1},
      {"Shrink", shrink, 1, 1},
      {"Sigmoid", unary<sigmoid>, 1, 1},
      {"Softmax", over_axis<softmax>, 1, 1},
      {"Softplus", unary<softplus>, 1, 1},
      {"Softsign", unary<softsign>, 1, 1},
      {"SwiGLU", gated_swish, 2, 2},
      {"Swish", with_alpha<swish, 1000>, 1, 1},
      {"ThresholdedRelu", with_alpha<thresholded_relu, 1000>, 1, 1},
      {"com.microsoft::BiasAdd", plain<add_bias_and_skip>, 3, 3},
      {"com.microsoft::BiasGelu", plain<biased_gelu<Form::none>>, 2, 2},
      {"com.microsoft::BiasSplitGelu", plain<biased_split_gelu>, 2, 2},
      {"com.microsoft::FastGelu", plain<biased_gelu<Form::tanh>>, 1, 2},
      {"com.microsoft::Gelu", plain<biased_gelu<Form::none>>, 1, 1},
      {"com.microsoft::QuickGelu", with_alpha<swish, 1702>, 1, 1},
  };
}

}  // namespace weft::onnx
