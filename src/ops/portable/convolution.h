// Convolution and its two gradients, on tensors of any layout with one or two spatial axes. A bias
// may be undefined. cpu/convolution/convolution.h says what the geometry means.

#pragma once

#include <weft/tensor.h>

#include "cpu/convolution/convolution.h"
#include "ops/portable/parts/epilogue.h"

namespace weft::portable {

void convolve(const cpu::Convolution& conv, const Tensor& input, const Tensor& weight,
              const Tensor& bias, const Tensor& output, EpilogueCall& epilogue);

/// The adjoint in the input.
void convolve_transposed(const cpu::Convolution& conv, const Tensor& output, const Tensor& weight,
                         const Tensor& bias, const Tensor& input);

/// The adjoint in the weight.
void convolve_for_weight(const cpu::Convolution& conv, const Tensor& input, const Tensor& output,
                         const Tensor& weight);

}  // namespace weft::portable
