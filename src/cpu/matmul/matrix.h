// Strided views of matrices in raw memory, which the GEMM and its callers take.

#pragma once

#include <cstddef>
#include <cstdint>

#include <weft/dtype.h>
#include <weft/shape.h>

#include "core/arithmetic.h"

namespace weft::cpu {

/// A matrix of T with any strides, counted in elements.
template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  /// The submatrix that starts at (row, column). A null matrix stays null.
  Matrix from(int64_t row, int64_t column) const {
    return data ? Matrix{&(*this)(row, column), row_stride, column_stride} : *this;
  }

  Matrix transposed() const { return {data, column_stride, row_stride}; }
  Matrix<const T> read_only() const { return {data, row_stride, column_stride}; }
};

/// A matrix to read from, whose element type is known only at run time.
struct AnyMatrix {
  const void* data = nullptr;
  DType dtype = DType::f32;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  /// The same layout, `elements` further on.
  AnyMatrix shifted(int64_t elements) const {
    const std::byte* first = static_cast<const std::byte*>(data) + elements * size_of(dtype);
    return {first, dtype, row_stride, column_stride};
  }

  AnyMatrix from(int64_t row, int64_t column) const {
    return shifted(row * row_stride + column * column_stride);
  }

  AnyMatrix transposed() const { return {data, dtype, column_stride, row_stride}; }

  template <class T>
  Matrix<const T> as() const {
    return {static_cast<const T*>(data), row_stride, column_stride};
  }
};

template <class T>
AnyMatrix any_matrix(const T* data, int64_t row_stride, int64_t column_stride = 1) {
  return {data, dtype_of<T>, row_stride, column_stride};
}

/// The offset in elements of matrix `index` of a batch, counting in row-major order.
inline int64_t batch_offset(const Shape& sizes, const Shape& strides, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); index > 0 && axis-- > 0; index /= sizes[axis]) {
    offset += index % sizes[axis] * strides[axis];
  }
  return offset;
}

/// Matrices laid out over some batch axes. A stride of zero broadcasts.
struct MatrixBatch {
  AnyMatrix first = {};
  Shape strides = {};

  AnyMatrix at(const Shape& sizes, int64_t index) const {
    return first.shifted(batch_offset(sizes, strides, index));
  }

  MatrixBatch transposed() const { return {first.transposed(), strides}; }
};

inline int64_t count_matrices(const Shape& batch) {
  int64_t count = 1;
  for (const int64_t size : batch) count *= size;
  return count;
}

}  // namespace weft::cpu
