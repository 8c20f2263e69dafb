// Finds the results that Winograd's method must not compute.
//
// Its transforms mix all inputs of a tile and all taps of a filter, and rely on the unwanted terms
// to cancel. So every output of a tile gets a rounding error in proportion to
//
//   the tile's largest pixel * the filter's largest tap,
//
// even if its own window holds only zeros. Here a pixel's magnitude is the largest among its
// channels, and a tap's is the sum over the input channels. Winograd's result is kept only where
// that product is at most 32 times the output's own sum of pixel * tap over its window. The rest is
// computed directly, as is whatever is not finite or could overflow in the transforms.

#pragma once

#include <cstdint>
#include <vector>

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// Writes 1 for each output channel whose filter has to be applied directly, and 0 for the others.
/// The marks are floats so that they can be stored with packed filters.
void mark_uneven_filters(const Convolution& conv, const float* weight, float* marks);

/// The outputs of a forward convolution that need more than Winograd's method.
class OutlierOutputs {
 public:
  OutlierOutputs(const Convolution& conv, const float* input, const float* filter_marks);

  bool empty() const { return pixels_.empty() && zero_windows_.empty() && filters_.empty(); }
  /// Whether there are so many that computing everything directly is faster.
  bool are_most() const;
  /// Replaces them in Winograd's `output`. `bias` may be null.
  void overwrite(const float* weight, const float* bias, float* output) const;

 private:
  const Convolution& conv_;
  const float* input_;
  // Output pixels are numbered by image, row and column.
  std::vector<int64_t> pixels_;
  std::vector<int64_t> zero_windows_;  // Their outputs are just the bias.
  std::vector<int64_t> filters_;
};

/// The tiles, in rising order, whose terms of the weight's gradient have to be computed directly.
/// `output` is the output's gradient.
std::vector<int64_t> find_outlier_tiles(const Convolution& conv, const float* input,
                                        const float* output);

}  // namespace weft::cpu
