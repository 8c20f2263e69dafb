// The ops that give a quantized weight's values: all of them, or some rows.

#include <weft/ops/indexing.h>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"
#include "cpu/copy/copy.h"
#include "cpu/indexing/indexing.h"
#include "ops/linalg/matrices.h"
#include "ops/portable/copy.h"
#include "ops/quantized/pending_weight.h"
#include "ops/quantized/weight.h"

namespace weft {
namespace {

/// It is not `pure`, since a plan would fold it, and then keep the whole weight in floats.
class Dequantize final : public Op {
 public:
  Dequantize(const QuantizedTensor& weight, DType dtype) : weight_(weight), dtype_(dtype) {}

  std::string_view name() const override { return "dequantize"; }
  Traits traits() const override {
    return {.contiguous = weight_.has_blocks() ? Positions{0} : Positions()};
  }

  Specs outputs(const Specs& in) const override {
    weight_.require_data(in[0]);
    return {Spec(dtype_, weight_.shape())};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (weight_.has_blocks()) {
      const std::int64_t rows = product(out[0].shape(), 0, out[0].dim() - 1);
      cpu::decode_rows(block_rows_of(weight_.with(in[0])), {rows}, address_of(out[0]), dtype_);
    } else {
      cpu::copy(out[0], in[0]);
    }
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    if (weight_.has_blocks()) {
      portable::decode_rows(weight_.with(in[0]), Tensor(), out[0]);
    } else {
      portable::copy(out[0], in[0]);
    }
    return true;
  }

 private:
  WeightSpec weight_;
  DType dtype_;
};

/// Writes the rows of `weight` that `numbers` names to the matrix `out`.
void look_up(const QuantizedTensor& weight, const std::int64_t* numbers, const Tensor& out) {
  const std::int64_t count = out.size(0);
  if (const PendingWeight pending(weight); pending) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t place = numbers[i] % pending.rows_in_slice();
      look_up(pending.rows(numbers[i] - place, place + 1), &place, out.narrow(0, i, 1));
    }
  } else if (definition_of(weight.format()).dtype) {
    for (std::int64_t i = 0; i < count; ++i)
      cpu::copy(out.select(0, i), weight.data().select(0, numbers[i]));
  } else {
    cpu::decode_rows(block_rows_of(weight), {.count = count, .numbers = numbers}, address_of(out),
                     out.dtype());
  }
}

/// Takes the index, and the data of a matrix of blocks, or of floats that are still being loaded.
class QuantizedEmbedding final : public Op {
 public:
  QuantizedEmbedding(const QuantizedTensor& weight, DType dtype) : weight_(weight), dtype_(dtype) {}

  std::string_view name() const override { return "quantized_embedding"; }
  Traits traits() const override { return {.contiguous = {0, 1}, .pure = true}; }
  OpParameters parameters() const override {
    OpParameters list = {{"dtype", std::string(to_string(dtype_))}};
    weight_.add_parameters(list);
    return list;
  }

  Specs outputs(const Specs& in) const override {
    require_defined(in[0], "the index");
    require_index(in[0]);
    weight_.require_data(in[1]);
    return {Spec(dtype_, with_axes(in[0].shape, {weight_.shape()[1]}))};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    if (axis == in[0].dim()) return {};
    return InputAxes{axis};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const cpu::CheckedIndex index(in[0], 0, in[0].dim(), weight_.shape()[0]);
    look_up(weight_.with(in[1]), index.data(), out[0].view({in[0].numel(), weight_.shape()[1]}));
    return true;
  }

  bool portable(const Tensors& in, const Tensors& out) const override {
    portable::decode_rows(weight_.with(in[1]), in[0].view({in[0].numel()}), out[0]);
    return true;
  }

 private:
  WeightSpec weight_;
  DType dtype_;
};

}  // namespace

Tensor dequantize(const QuantizedTensor& weight, DType dtype) {
  const OpScope scope("dequantize");
  require_floating(Spec(dtype, weight.shape()));
  if (weight.data().dtype() == dtype) return weight.data();
  return apply(Dequantize(weight, dtype), {weight.data()})[0];
}

Tensor embedding(const Tensor& index, const QuantizedTensor& weight, DType dtype) {
  const OpScope scope("embedding");
  require_floating(Spec(dtype, weight.shape()));
  if (weight.shape().size() != 2) {
    fail(ErrorKind::shape, "the weight must be a matrix, got {}", weight.shape());
  }
  const Tensor& data = weight.data();
  if (definition_of(weight.format()).dtype && (data.requires_grad() || !PendingWeight(weight)))
    return embedding(index, data).to(dtype);
  return apply(QuantizedEmbedding(weight, dtype), {index, data})[0];
}

}  // namespace weft
