#pragma once

#include "cpu/convolution/problem.h"

namespace weft::cpu {

inline constexpr int depthwise_tile_rows = 8;

/// Computes some rows of one plane, at least a tile's worth.
using PlaneKernel = void (*)(const Convolution& conv, const float* input, const float* filter,
                             float bias, Span rows, float* output);

/// A depthwise convolution with a stride of 1, straight from the input's planes. Returns false,
/// with nothing written, for other shapes and on a target without masked loads.
bool convolve_depthwise_planes(const Convolution& conv, const float* input, const float* weight,
                               const float* bias, float* output, const Epilogue* epilogue);

}  // namespace weft::cpu
