#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// The function of an `AveragePool` with this node's attributes.
std::function<Tensor(const Tensor&)> average_pooling(NodeReader& node);
/// The mean of each channel, with its axes kept.
Tensor global_average(const Tensor& x);

}  // namespace weft::onnx
