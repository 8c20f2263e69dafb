#pragma once

#include <optional>
#include <span>

#include <weft/tensor.h>

namespace weft::cpu {

struct ElementOperands {
  Tensors in;
  Tensors out;
};

/// The operands of an elementwise loop, such that row-major order walks through memory: their axes
/// are put in the first output's order, and inputs that then lie across it are copied, tile by
/// tile. Nothing if they are as good as they are.
std::optional<ElementOperands> in_memory_order(const Tensors& in, std::span<const Tensor> out);

}  // namespace weft::cpu
