#include <weft/nn/weight.h>

#include <weft/grad_mode.h>
#include <weft/ops/linalg.h>

#include "core/fail.h"
#include "core/layout.h"
#include "nn/parameter_forms.h"

namespace weft::nn {

DType Weight::dtype() const { return impl_of(parameter_).stands_for.value_or(parameter_.dtype()); }

std::optional<QuantizedTensor> Weight::quantized() const {
  if (const Blocks* blocks = blocks_of(parameter_)) {
    // Blocks run along one axis, so they cannot serve a tied layer that reads the other.
    if (blocks->transposed != options_.transposed) return {};
    return blocks->weight;
  }
  if (!is_narrow(parameter_) || (parameter_.requires_grad() && is_grad_enabled())) return {};
  const Tensor floats = parameter_.detach();
  return QuantizedTensor(options_.transposed ? floats.transpose(-1, -2) : floats);
}

Tensor Weight::values() const {
  const Blocks* blocks = blocks_of(parameter_);
  const Tensor floats = blocks ? dequantize(blocks->weight, dtype()) : parameter_.to(dtype());
  const bool is_transposed = blocks && blocks->transposed;
  return is_transposed == options_.transposed ? floats : floats.transpose(-1, -2);
}

Tensor Weight::linear(const Tensor& x, const Tensor& bias) const {
  // The products on quantized weights take no f64.
  const std::optional<QuantizedTensor> stored = quantized();
  if (stored && dtype() != DType::f64) return weft::linear(x, *stored, bias);
  return weft::linear(x, values(), bias);
}

void Weight::assign(const QuantizedTensor& value) const {
  const OpScope scope("Weight::assign");
  require_replaceable();
  const Tensor replacement = parameter_from({value, options_.transposed}, dtype());
  if (replacement.shape() != parameter_.shape()) {
    fail(ErrorKind::shape, "the parameter is {}, but the value would make it {}",
         parameter_.shape(), replacement.shape());
  }
  if (overlaps_itself(replacement.spec())) {
    fail(ErrorKind::argument, "the value is a broadcast view, or overlaps itself; clone() it");
  }
  parameter_.requires_grad_(false);
  replace_parameter(parameter_, replacement);
}

}  // namespace weft::nn
