// A parameter has one of three forms. The form is kept on the tensor, so tied layers agree on it.
//
//   plain      floats in the dtype that its layer computes in
//   narrow     floats that are read as a format; `TensorImpl::stands_for` is what it computes in
//   quantized  a stand-in without data, whose `Storage::owner` is the `Blocks`

#pragma once

#include <optional>
#include <string>
#include <tuple>

#include <weft/quantized.h>

#include "core/tensor_impl.h"

namespace weft::nn {

struct Blocks {
  QuantizedTensor weight;
  /// Whether the parameter has the last two axes of `weight` swapped.
  bool transposed = false;
};

/// Null unless the parameter is quantized. It is valid until the parameter is replaced.
const Blocks* blocks_of(const Tensor& parameter);

inline bool is_narrow(const Tensor& parameter) { return impl_of(parameter).stands_for.has_value(); }

inline bool is_plain(const Tensor& parameter) {
  return !is_narrow(parameter) && !is_stand_in(parameter);
}

/// Equal for tied parameters, which include two that were made from one `QuantizedTensor`, unless
/// they differ in their dtype or in being transposed.
using TensorIdentity = std::tuple<const TensorImpl*, DType, bool>;
TensorIdentity identity_of(const Tensor& parameter);

/// What the state dict calls the blocks of a parameter. Formats may agree in size, so it has the
/// format's name.
inline std::string name_of_blocks(const std::string& parameter, std::string_view format) {
  return parameter + '.' + std::string(format);
}

Shape with_matrices_transposed(Shape shape);

void require_compute_dtype(DType dtype);

/// A new handle to `floats`, which computes in `dtype`. It is narrow unless that is its own.
Tensor standing_for(const Tensor& floats, DType dtype);

/// A frozen parameter that is stored as `blocks` and computes in `dtype`. For f32, f16 and bf16 it
/// is a new handle to the floats.
Tensor parameter_from(const Blocks& blocks, DType dtype);

/// The same for a layer's constructor. Floats keep their handle, so that two layers that are made
/// from one `value` are tied.
Tensor shared_parameter(const QuantizedTensor& value, DType dtype);

/// Throws during a trace.
void require_replaceable();

/// `replace_contents` for parameters of any form.
void replace_parameter(const Tensor& target, const Tensor& source);

}  // namespace weft::nn
