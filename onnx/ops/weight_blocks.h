#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// For a `DequantizeLinear` node with blocks along axis 0. If it decodes a constant matrix of codes
/// of `bits` only for `MatMul` nodes, it is removed, and those run as `MatMulNBits` does.
void keep_in_blocks(NodeReader& node, int bits, std::int64_t block_size);

}  // namespace weft::onnx
