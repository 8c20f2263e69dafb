// The steps that stand for a convolution or a pooling in a network whose channels are last. Their
// results are left for the caller to set.

#pragma once

#include <vector>

#include "plan/graph.h"

namespace weft::plan {

/// Whether it is a convolution that could, if its weight were constant.
bool can_convolve_channels_last(const Step& step);

/// Whether such a convolution is better off with its input as it is. A network's first one is.
bool can_read_channels_first(const Step& convolution);

/// The steps that pack the weight, and last the one that convolves the contiguous `image`.
std::vector<Step> convolved_channels_last(const Step& convolution, const Tensor& image,
                                          bool image_is_channels_last);

bool can_pool_channels_last(const Step& step);
Step pooled_channels_last(const Step& pooling, const Tensor& image);

}  // namespace weft::plan
