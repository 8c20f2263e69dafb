// Kernels for shapes that cannot fill the micro-kernel's register tile, such as matrix-vector
// products. They pack nothing, and run on the calling thread. T is float or double.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// The least depth that add_thin_product() takes when the columns of b are contiguous.
inline constexpr int64_t least_dot_depth = 32;

/// c += a b for a few contiguous rows of a. b is read once, in the order of memory, and widened on
/// the way if it is f16 or bf16. Either its columns are contiguous, or its rows and those of c are.
template <class T>
void add_thin_product(int64_t rows, int64_t columns, int64_t depth, Matrix<const T> a,
                      const AnyMatrix& b, Matrix<T> c);

/// `count` products of matrices of a few elements, with contiguous results.
template <class T>
struct TinyProducts {
  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Matrix<const T> a = {};
  Matrix<const T> b = {};
  int64_t a_step = 0;  ///< From one matrix to the next.
  int64_t b_step = 0;
  T* c = nullptr;
};

template <class T>
void multiply_tiny(const TinyProducts<T>& products);

}  // namespace weft::cpu
