#pragma once

#include "core/axes.h"

// Batch normalization. T is float or double, and all arrays are contiguous.

namespace weft::cpu {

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

/// Both passes end in (x - mean) * x_scale + shift + extra * extra_scale, with these per channel.
template <class T>
struct PlaneAffine {
  T mean;
  T x_scale;
  T shift;
  T extra_scale;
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
