// Moves matrices into and out of the layouts that the micro-kernel works on, on the calling
// thread. T is float or double. A float may be read from, or written to, f16 and bf16.

#pragma once

#include <cstdint>

#include "cpu/cache_line.h"
#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// Copies a matrix of any strides to a row-major one.
template <class T>
void copy_matrix(const AnyMatrix& from, int64_t rows, int64_t columns, T* to, int64_t row_stride);

/// Copies a matrix to Panels<T>::packed(to, rows), and fills the last panel up with zeros.
template <class T>
void pack_panels(const AnyMatrix& from, int64_t rows, int64_t columns, T* to);

/// Copies a matrix of results to a row-major one of `dtype`, `offset` elements after `to`.
template <class T>
void store_matrix(Matrix<const T> from, int64_t rows, int64_t columns, void* to, DType dtype,
                  int64_t offset, int64_t row_stride);

/// A row stride for scratch matrices: whole cache lines, and an odd number of them, so that the
/// rows spread over all the sets of the cache.
template <class T>
constexpr int64_t scratch_stride(int64_t columns) {
  constexpr int64_t line = cache_line_bytes / sizeof(T);
  return (ceil_div(columns, line) | 1) * line;
}

}  // namespace weft::cpu
