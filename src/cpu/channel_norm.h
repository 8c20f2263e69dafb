#pragma once

#include "core/axes.h"

// Batch normalization. T is float or double, and all arrays are contiguous.

namespace weft::cpu {

/// Smaller planes do not fill a vector, so the kernels go across all channels of a sample.
inline constexpr std::int64_t least_norm_plane = 8;

/// Apart from `x`, each array has one element per channel.
template <class T>
struct ChannelNorm {
  AroundAxis shape;  ///< [batch, channels, plane]
  double eps;
  const T* x;
  const T* weight;  ///< May be null.
  const T* mean;
  const T* variance;
};

/// The mean and the biased variance of each channel.
template <class T>
void channel_moments(AroundAxis shape, const T* x, T* mean, T* variance);

/// `bias` may be null.
template <class T>
void channel_norm(const ChannelNorm<T>& norm, const T* bias, T* y);

/// For a mean and a variance that are those of `x` itself.
template <class T>
void channel_norm_backward(const ChannelNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                           T* grad_bias);

}  // namespace weft::cpu
