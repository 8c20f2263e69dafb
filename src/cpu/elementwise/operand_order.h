#pragma once

#include <optional>
#include <span>

#include <weft/tensor.h>

namespace weft::cpu {

struct ElementOperands {
  Tensors in;
  Tensors out;
};

/// Rearranges the operands of an elementwise loop so that row-major order is sequential in memory.
/// Their axes are permuted to the first output's memory order, and inputs that are then transposed
/// are copied to contiguous ones. Returns nothing if the operands need no change.
std::optional<ElementOperands> in_memory_order(const Tensors& in, std::span<const Tensor> out);

}  // namespace weft::cpu
