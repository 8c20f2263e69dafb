#pragma once

#include <algorithm>
#include <cstdint>

#include <weft/tensor.h>

#include "core/arithmetic.h"

// All tensors are contiguous stacks of planes, not empty, and of one compute dtype.

namespace weft::cpu {

class Epilogue;

/// The windows along one axis.
struct PoolWindows {
  /// The positions of a window that lie in the input: from `first` up to `end`, `dilation` apart.
  struct Span {
    std::int64_t first;
    std::int64_t end;
  };

  Span inside(std::int64_t window) const {
    const std::int64_t start = window * stride - padding;
    return {.first = start >= 0 ? start : start + round_up(-start, dilation),
            .end = std::min(input, start + extent())};
  }
  std::int64_t extent() const { return (kernel - 1) * dilation + 1; }

  std::int64_t input = 1;  ///< The size of the axis.
  std::int64_t count = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
};

struct PlaneWindows {
  PoolWindows rows;
  PoolWindows columns;
};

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
