// Elementwise activations. Gradients are stated where the derived ones would overflow, keep more
// tensors alive, or take the other side of a corner than PyTorch does.

#include <numbers>

#include <weft/ops/activation.h>

#include "ops/elementwise/map.h"

namespace weft {
namespace {

using tile::Value;

constexpr double inv_sqrt2 = std::numbers::sqrt2 / 2;

Value hardsigmoid_of(Value v) { return minimum(maximum(v + 3, 0), 6) / 6; }

Value normal_cdf(Value v) { return 0.5 + 0.5 * erf(v * inv_sqrt2); }

}  // namespace

Tensor relu(const Tensor& x) {
  static constinit Map op(
      "relu", {.takes = Takes::numbers}, [](Value v) { return maximum(v, 0); },
      [](Value, Value y, Value g) { return where(y <= 0, 0, g); });
  return op({x});
}

Tensor sigmoid(const Tensor& x) {
  static constinit Map op(
      "sigmoid", {}, [](Value v) { return 1 / (1 + exp(-v)); },
      [](Value, Value y, Value g) { return g * y * (1 - y); });
  return op({x});
}

Tensor silu(const Tensor& x) {
  static constinit Map op(
      "silu", {}, [](Value v) { return v / (1 + exp(-v)); },
      [](Value v, Value, Value g) {
        const Value s = sigmoid(v);
        return g * s * (1 + v * (1 - s));
      });
  return op({x});
}

Tensor mish(const Tensor& x) {
  static constinit Map op("mish", {}, [](Value v) { return v * tanh(softplus(v)); });
  return op({x});
}

Tensor softplus(const Tensor& x) {
  static constinit Map op(
      "softplus", {}, [](Value v) { return softplus(v); },
      [](Value v, Value, Value g) { return g * sigmoid(v); });
  return op({x});
}

Tensor logsigmoid(const Tensor& x) {
  static constinit Map op(
      "logsigmoid", {}, [](Value v) { return -softplus(-v); },
      [](Value v, Value, Value g) { return g * sigmoid(-v); });
  return op({x});
}

Tensor hardsigmoid(const Tensor& x) {
  static constinit Map op(
      "hardsigmoid", {}, [](Value v) { return hardsigmoid_of(v); },
      [](Value v, Value, Value g) { return where(abs(v) < 3, g / 6, 0); });
  return op({x});
}

Tensor hardswish(const Tensor& x) {
  static constinit Map op(
      "hardswish", {}, [](Value v) { return v * hardsigmoid_of(v); },
      [](Value v, Value, Value g) {
        return where(v <= -3, 0, where(v < 3, g * (v / 3 + 0.5), g));
      });
  return op({x});
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  static constinit Map exact(
      "gelu", {}, [](Value v) { return v * normal_cdf(v); },
      [](Value v, Value, Value g) {
        const Value density = exp(-0.5 * square(v)) * (std::numbers::inv_sqrtpi * inv_sqrt2);
        return g * (normal_cdf(v) + v * density);
      });
  static constinit Map approximate("gelu", {}, [](Value v) {
    const Value inner = v * (1 + 0.044715 * square(v)) * (std::numbers::inv_sqrtpi / inv_sqrt2);
    return v * (0.5 + 0.5 * tanh(inner));
  });
  return options.approximate == GeluApproximation::tanh ? approximate({x}) : exact({x});
}

Tensor elu(const Tensor& x, double alpha) {
  static constinit Map op(
      "elu", {}, [](Value v, Value a) { return where(v > 0, v, a * expm1(v)); },
      [](Value v, Value a, Value, Value g) {
        // At 0, PyTorch takes the first derivative from the left and the second from the right.
        return where(v < 0, g * a * exp(v), where(v == 0, g * a, g));
      });
  return op({x, alpha});
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  static constinit Map op("leaky_relu", {},
                          [](Value v, Value slope) { return where(v > 0, v, v * slope); });
  return op({x, negative_slope});
}

}  // namespace weft
