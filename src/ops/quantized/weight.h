// What the ops on quantized tensors share.

#pragma once

#include <weft/op.h>
#include <weft/quantized.h>

#include "cpu/blocks/block_rows.h"
#include "ops/quantized/format.h"

namespace weft {

/// What an op keeps of a `QuantizedTensor`, whose data is one of its inputs.
class WeightSpec {
 public:
  explicit WeightSpec(const QuantizedTensor& weight)
      : format_(weight.format()), shape_(weight.shape()) {}

  const BlockFormat& format() const { return format_; }
  const Shape& shape() const { return shape_; }
  /// False for f32, f16 and bf16. Kernels need blocks contiguous, and take floats as they are.
  bool has_blocks() const { return !definition_of(format_).dtype; }

  /// Fails if the data has changed its dtype or shape, as `Module::to` may make it.
  void require_data(const Spec& data) const;
  QuantizedTensor with(const Tensor& data) const { return {format_, shape_, data}; }

  void add_parameters(OpParameters& parameters) const;

 private:
  BlockFormat format_;
  Shape shape_;
};

/// The rows of each of a weight's matrices. A vector is one row.
inline std::int64_t matrix_rows_of(const QuantizedTensor& weight) {
  return weight.shape().size() > 1 ? weight.size(-2) : 1;
}

/// For a weight of contiguous blocks on the CPU.
cpu::BlockRows block_rows_of(const QuantizedTensor& weight);

}  // namespace weft
