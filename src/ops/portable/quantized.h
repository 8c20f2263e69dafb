// Tile kernels that read a quantized weight as it is stored, in either layout. Blocks must be
// contiguous.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include <weft/epilogue.h>
#include <weft/quantized.h>

#include "cpu/quantized/layout.h"

namespace weft::cpu {
class BlockDecoder;
}

namespace weft::portable {

struct EpilogueCall;

/// One format's kernels, with all their compiled variants.
struct QuantizedKernels {
  /// `decoder` is null for f32, f16 and bf16.
  QuantizedKernels(const std::string& name, const std::shared_ptr<const cpu::BlockDecoder>& decoder,
                   const std::optional<cpu::BlockLayout>& layout);

  tile::Kernel decode;
  EpilogueKernel multiply;
};

/// Fills the contiguous `result` with the rows of a matrix that the list `index` names, or without
/// it with all rows of a weight.
void decode_rows(const QuantizedTensor& weight, const Tensor& index, const Tensor& result);

struct QuantizedOperands {
  const Tensor& x;  ///< A matrix.
  const QuantizedTensor& weight;
  /// Whether x is multiplied by the weight's transpose, as in `linear`, and not by the weight.
  bool is_transposed;
  Tensor bias = {};
  /// For a weight of [experts, out, in]: the expert of each row of the result. It is contiguous.
  /// If x has fewer rows, each serves as many consecutive rows of the result as that takes.
  Tensor chosen = {};
  const Tensor& result;  ///< Contiguous, with any leading axes.
};

void multiply_quantized(const QuantizedOperands& operands, EpilogueCall& epilogue);

}  // namespace weft::portable
