#pragma once

#include <weft/tensor.h>

// Results are contiguous, and a weight or a bias may be undefined.

namespace weft::portable {

/// Where the backward pass of a norm writes.
struct NormGradients {
  Tensor x;
  Tensor weight;
  Tensor bias;
};

/// Layer or RMS norm. Both methods return false for rows that are too long for one block.
struct RowNorm {
  bool forward(const Tensor& y, const Tensor& bias) const;
  bool backward(const NormGradients& gradients, const Tensor& grad) const;

  Tensor x;
  Tensor weight;
  int first_axis;  ///< Of a row.
  bool centered;   ///< Subtracts the mean, as layer norm does and RMS norm does not.
  double eps;
};

/// Batch norm of an `x` that is not empty. The other tensors have an element for each channel.
struct ChannelNorm {
  /// Sets `mean` and `variance` to those of `x`.
  void measure() const;
  void forward(const Tensor& y, const Tensor& bias) const;
  /// For training, where the mean and the variance are the statistics of `x` itself.
  void backward(const NormGradients& gradients, const Tensor& grad) const;

  Tensor x;
  Tensor weight;
  Tensor mean;
  Tensor variance;
  double eps;
};

}  // namespace weft::portable
