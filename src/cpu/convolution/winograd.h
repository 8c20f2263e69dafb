// Winograd's F(4 x 4, 3 x 3): 3 x 3 convolutions of stride 1 with a quarter of the multiplications.
//
// The convolutions return false when the caller has to fall back on another algorithm: for other
// shapes, for sizes where the transforms would not pay, and for data of which most would have to be
// computed directly anyway (see winograd_outliers.h). They have then written nothing.

#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

/// Whether the shape fits and the multiplications saved outweigh the transforms. Transforming a
/// filter counts as `cost_of_filter` tiles, and a tile that sticks out of the image counts in full.
bool winograd_pays(const Convolution& conv, int64_t cost_of_filter);

bool winograd_convolve(const Convolution& conv, const float* input, const float* weight,
                       const float* bias, float* output);

bool winograd_convolve_for_weight(const Convolution& conv, const float* input, const float* output,
                                  float* weight);

// For plans, which transform the filters ahead.

bool winograd_pays_when_packed(const Convolution& conv);
int64_t packed_filters_size(int64_t in_channels, int64_t out_channels);
void pack_filters(int64_t in_channels, int64_t out_channels, const float* weight, float* filters);

/// The shape must be one that pays. The operands' weight is what pack_filters() made of `weight`.
bool winograd_convolve_channels_last(const Convolution& planar, const PackedOperands& operands,
                                     const float* weight);

}  // namespace weft::cpu
