#include "nn/parameter_forms.h"

#include <utility>

#include "core/fail.h"
#include "dispatch/recorder.h"

namespace weft::nn {

const Blocks* blocks_of(const Tensor& parameter) {
  if (!is_stand_in(parameter)) return nullptr;
  return static_cast<const Blocks*>(impl_of(parameter).storage->owner.get());
}

TensorIdentity identity_of(const Tensor& parameter) {
  const Blocks* blocks = blocks_of(parameter);
  if (!blocks) return {&impl_of(parameter), parameter.dtype(), false};
  return {&impl_of(blocks->weight.data()), parameter.dtype(), blocks->transposed};
}

Shape with_matrices_transposed(Shape shape) {
  std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
  return shape;
}

void require_compute_dtype(DType dtype) {
  if (!is_floating_point(dtype) || dtype == DType::f8) {
    fail(ErrorKind::dtype, "expected f16, bf16, f32 or f64, got {}", dtype);
  }
}

Tensor standing_for(const Tensor& floats, DType dtype) {
  Tensor parameter = floats.detach();
  if (dtype != floats.dtype()) impl_of(parameter).stands_for = dtype;
  return parameter;
}

Tensor parameter_from(const Blocks& blocks, DType dtype) {
  const Tensor& data = blocks.weight.data();
  if (is_floating_point(data.dtype())) {
    return standing_for(blocks.transposed ? data.transpose(-1, -2) : data, dtype);
  }
  const Shape& shape = blocks.weight.shape();
  Tensor parameter = placeholder(
      Spec(dtype, blocks.transposed ? with_matrices_transposed(shape) : shape, data.device()));
  impl_of(parameter).storage->owner = std::make_shared<Blocks>(blocks);
  return parameter;
}

Tensor shared_parameter(const QuantizedTensor& value, DType dtype) {
  require_compute_dtype(dtype);
  const Tensor& data = value.data();
  if (!is_floating_point(data.dtype())) return parameter_from({value}, dtype);
  refuse_stand_in(data);
  // A handle that is in use for something else must not change its meaning.
  const bool is_taken = data.requires_grad() || impl_of(data).stands_for.value_or(dtype) != dtype;
  Tensor parameter = is_taken ? data.detach() : data;
  impl_of(parameter).stands_for = dtype;
  return parameter;
}

void require_replaceable() {
  if (Recording::current()) {
    fail(ErrorKind::trace, "a module's tensors cannot be replaced during a trace");
  }
}

void replace_parameter(const Tensor& target, const Tensor& source) {
  // Plans capture the blocks, and never the stand-in.
  if (const Blocks* old = blocks_of(target)) note_replacement(*impl_of(old->weight.data()).storage);
  if (is_stand_in(source)) target.requires_grad_(false);
  replace_contents(target, source);
}

}  // namespace weft::nn
