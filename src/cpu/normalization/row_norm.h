#pragma once

#include <cstdint>

// Layer and RMS normalization. T is float or double, and all arrays are contiguous.

namespace weft::cpu {

template <class T>
struct RowNorm {
  std::int64_t rows;
  std::int64_t width;
  bool centered;  ///< Subtracts the mean, as layer norm does and RMS norm does not.
  double eps;
  const T* x;
  const T* weight;  ///< One per column, or null.
};

/// `bias` has one element per column, or is null.
template <class T>
void row_norm(const RowNorm<T>& norm, const T* bias, T* y);

template <class T>
void row_norm_backward(const RowNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                       T* grad_bias);

}  // namespace weft::cpu
