#pragma once

#include <weft/tensor.h>

namespace weft::cpu {

/// The rotary embedding of f32 `x`, whose features are contiguous, into the contiguous `out`.
/// `positions` is i64 with the shape of their other axes, and `frequencies` a contiguous vector.
void rotate_pairs(const Tensor& x, const Tensor& positions, const Tensor& frequencies,
                  bool interleaved, const Tensor& out);

}  // namespace weft::cpu
