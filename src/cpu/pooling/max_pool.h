#pragma once

#include <weft/tensor.h>

#include "cpu/pooling/problem.h"

// All tensors are contiguous stacks of planes, not empty, and of one compute dtype.

namespace weft::cpu {

class Epilogue;

/// The largest element of each window of `x`, or NaN if it has one.
void max_pool(const Tensor& out, const Tensor& x, const PlaneWindows& windows);

// A window's winner (its argmax) is its last NaN, or else its first largest element, as in PyTorch.
// The two functions below take f32 and f64.

/// The gradient. Each element of `out`, which is shaped like `x`, gets the sum of the `values` of
/// the windows that it wins.
void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows, const Epilogue* epilogue);

/// Picks from `values`, which is shaped like `x`, the element at each window's winner.
void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows, const Epilogue* epilogue);

}  // namespace weft::cpu
