#pragma once

#include <weft/tensor.h>

#include "cpu/pooling/problem.h"

// All tensors are contiguous stacks of planes, not empty, and of one compute dtype.

namespace weft::cpu {

class Epilogue;

/// The largest element of each window of `x`, or NaN if it has one.
void max_pool(const Tensor& out, const Tensor& x, const PlaneWindows& windows);

// A window's winner is its last NaN, or else its first largest element, as in PyTorch. These two
// are for f32 and f64.

/// Fills `out`, which is shaped like `x`, with the sum of the `values` of the windows that each
/// element wins.
void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows, const Epilogue* epilogue);

/// Picks from `values`, which is shaped like `x`, the element at each window's winner.
void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows, const Epilogue* epilogue);

}  // namespace weft::cpu
