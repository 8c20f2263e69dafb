// Elementwise roots, exponentials, logarithms and trigonometry.

#include <numbers>

#include <weft/ops/elementwise.h>

#include "ops/elementwise/map.h"

namespace weft {

using tile::Value;

Tensor reciprocal(const Tensor& x) {
  static constinit Map op(
      "reciprocal", {}, [](Value v) { return 1 / v; },
      [](Value, Value y, Value g) { return -g * square(y); });
  return op({x});
}

Tensor sqrt(const Tensor& x) {
  static constinit Map op("sqrt", {}, [](Value v) { return sqrt(v); });
  return op({x});
}

Tensor rsqrt(const Tensor& x) {
  static constinit Map op(
      "rsqrt", {}, [](Value v) { return 1 / sqrt(v); },
      [](Value, Value y, Value g) { return -0.5 * g * y * square(y); });
  return op({x});
}

Tensor exp(const Tensor& x) {
  static constinit Map op("exp", {}, [](Value v) { return exp(v); });
  return op({x});
}

Tensor expm1(const Tensor& x) {
  static constinit Map op("expm1", {}, [](Value v) { return expm1(v); });
  return op({x});
}

Tensor log(const Tensor& x) {
  static constinit Map op("log", {}, [](Value v) { return log(v); });
  return op({x});
}

Tensor log2(const Tensor& x) {
  static constinit Map op("log2", {}, [](Value v) { return log2(v); });
  return op({x});
}

Tensor log10(const Tensor& x) {
  static constinit Map op(
      "log10", {}, [](Value v) { return log2(v) * (std::numbers::ln2 / std::numbers::ln10); });
  return op({x});
}

Tensor log1p(const Tensor& x) {
  static constinit Map op("log1p", {}, [](Value v) { return log1p(v); });
  return op({x});
}

Tensor sin(const Tensor& x) {
  static constinit Map op("sin", {}, [](Value v) { return sin(v); });
  return op({x});
}

Tensor cos(const Tensor& x) {
  static constinit Map op("cos", {}, [](Value v) { return cos(v); });
  return op({x});
}

Tensor tan(const Tensor& x) {
  static constinit Map op(
      "tan", {}, [](Value v) { return sin(v) / cos(v); },
      [](Value, Value y, Value g) { return g * (1 + square(y)); });
  return op({x});
}

Tensor atan(const Tensor& x) {
  static constinit Map op("atan", {}, [](Value v) { return atan2(v, 1); });
  return op({x});
}

Tensor tanh(const Tensor& x) {
  static constinit Map op("tanh", {}, [](Value v) { return tanh(v); });
  return op({x});
}

Tensor erf(const Tensor& x) {
  static constinit Map op("erf", {}, [](Value v) { return erf(v); });
  return op({x});
}

Tensor atan2(const Operand& y, const Operand& x) {
  static constinit Map op("atan2", {}, [](Value rise, Value run) { return atan2(rise, run); });
  return op({y, x});
}

}  // namespace weft
