#pragma once

#include <cstdint>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Inputs are [batch, channels, spatial axes...], or the same without the batch. Each `Ints` is one
// value for all spatial axes, or a list with a value for each.

namespace weft {

struct MaxPoolOptions {
  Ints stride = {};  ///< By default, the kernel's size.
  Ints padding = 0;
  Ints dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that hangs over the edge.
};

/// The largest element of each window. The first of equals gets the gradient.
[[nodiscard]] Tensor max_pool1d(const Tensor& x, const Ints& kernel_size,
                                const MaxPoolOptions& options = {});
[[nodiscard]] Tensor max_pool2d(const Tensor& x, const Ints& kernel_size,
                                const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  Ints stride = {};  ///< By default, the kernel's size.
  Ints padding = 0;
  bool ceil_mode = false;  ///< Keeps a last window that hangs over the edge.
  bool count_include_pad = true;
};

/// The mean of each window.
[[nodiscard]] Tensor avg_pool1d(const Tensor& x, const Ints& kernel_size,
                                const AvgPoolOptions& options = {});
[[nodiscard]] Tensor avg_pool2d(const Tensor& x, const Ints& kernel_size,
                                const AvgPoolOptions& options = {});

/// Means over windows that are chosen to give `output_size`.
[[nodiscard]] Tensor adaptive_avg_pool1d(const Tensor& x, const Ints& output_size);
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& x, const Ints& output_size);

}  // namespace weft

#pragma GCC visibility pop
