#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// Indices into an axis of `size`, with the negative ones counted from its end. One that is out of
/// range stays so.
Tensor from_start(const Tensor& index, std::int64_t size);

/// The slices of `x` along `axis` that `index` names, with the axes of `index` in that one's place.
Tensor gather_slices(const Tensor& x, int axis, const Tensor& index);

}  // namespace weft::onnx
