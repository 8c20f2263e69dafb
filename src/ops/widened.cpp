#include "ops/widened.h"

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "cpu/copy/copy.h"

namespace weft {
namespace {

Tensor wide_stand_in(const Tensor& x) {
  if (!x.defined() || (x.is_contiguous() && x.dtype() == compute_dtype(x.dtype()))) return x;
  return allocate_tensor({compute_dtype(x.dtype()), x.shape()});
}

}  // namespace

Tensor widened(const Tensor& x) {
  return x.defined() && (x.dtype() == DType::f16 || x.dtype() == DType::bf16) ? x.to(DType::f32)
                                                                              : x;
}

WideOperands::WideOperands(const Tensors& inputs, const Tensors& outputs) : outputs_(outputs) {
  for (const Tensor& input : inputs) {
    in_.push_back(wide_stand_in(input));
    if (!in_.back().is_same(input)) cpu::copy(in_.back(), input);
  }
  for (const Tensor& output : outputs) out_.push_back(wide_stand_in(output));
}

void WideOperands::finish() const {
  for (std::size_t i = 0; i < out_.size(); ++i) {
    if (!out_[i].is_same(outputs_[i])) cpu::copy(outputs_[i], out_[i]);
  }
}

}  // namespace weft
