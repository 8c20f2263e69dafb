#pragma once

#include "core/axes.h"

// Batch normalization. T is float or double, and all arrays are contiguous.

namespace weft::cpu {

class Epilogue;

/// Smaller planes do not fill a vector, so the kernels go across all channels of a sample.
inline constexpr std::int64_t least_norm_plane = 8;

template <class T>
struct ChannelNorm {
  AroundAxis shape;  ///< [batch, channels, plane]
  double eps;
  const T* x;
  const T* weight;           ///< One for each channel, or null.
  const Epilogue* epilogue;  ///< For the result that has the shape of `x`. May be null.
};

/// The mean and the biased variance of each channel.
template <class T>
struct ChannelMoments {
  T* mean;
  T* variance;
};

/// `bias` may be null.
template <class T>
void channel_norm(const ChannelNorm<T>& norm, ChannelMoments<const T> moments, const T* bias, T* y);

/// The same with the moments of `x` itself, which it writes.
template <class T>
void measure_and_norm_channels(const ChannelNorm<T>& norm, ChannelMoments<T> moments, const T* bias,
                               T* y);

/// For moments that are those of `x` itself.
template <class T>
void channel_norm_backward(const ChannelNorm<T>& norm, ChannelMoments<const T> moments,
                           const T* grad, T* grad_x, T* grad_weight, T* grad_bias);

}  // namespace weft::cpu
