// Where the windows of a pooling lie in a plane of its input.

#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.h"

namespace weft::cpu {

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

}  // namespace weft::cpu
