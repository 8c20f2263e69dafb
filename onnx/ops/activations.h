#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

using Activation = std::function<Tensor(const Tensor&)>;

/// One that a recurrent or a fused op names. It takes the parameters that it has from the fronts of
/// `alphas` and `betas`, or else their defaults.
Activation activation_named(std::string name, std::span<const double>& alphas,
                            std::span<const double>& betas);

}  // namespace weft::onnx
