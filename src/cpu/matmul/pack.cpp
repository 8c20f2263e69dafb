// Writing an element twice does no harm, so the last vector of a row overlaps the one before it,
// and no edge needs a mask. Matrices narrower than a vector are copied with narrower vectors.

#include "cpu/matmul/pack.h"

#include <algorithm>
#include <type_traits>

#include "cpu/copy/convert.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/scratch.h"
#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/pack.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/half-inl.h"
#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

/// Lanes in a block of 128 bits. Shuffles are cheap within such a block, and slow across blocks.
template <class T>
constexpr int64_t block_lanes = 16 / sizeof(T);

/// A vector whose blocks are read from addresses `step` apart.
template <class D, class Source>
HWY_INLINE hn::Vec<D> load_blocks(D d, const Source* from, int64_t step) {
  constexpr int64_t blocks = lanes_of<D> / block_lanes<hn::TFromD<D>>;
  if constexpr (blocks == 1) {
    return load_wide(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + blocks / 2 * step, step),
                       load_blocks(half, from, step));
  }
}

/// Transposes a tile of `block_lanes` rows by one vector of columns, from a column-major source.
/// The loads put each 128-bit block in its final place, so only shuffles within blocks remain.
template <class D, class Source, class T>
HWY_INLINE void transpose_tile(D d, const Source* from, int64_t stride, T* to, int64_t to_stride) {
  const int64_t step = block_lanes<T> * stride;
  const auto first = load_blocks(d, from, step);
  const auto second = load_blocks(d, from + stride, step);
  if constexpr (block_lanes<T> == 2) {
    hn::StoreU(hn::InterleaveLower(d, first, second), d, to);
    hn::StoreU(hn::InterleaveUpper(d, first, second), d, to + to_stride);
  } else {
    const auto third = load_blocks(d, from + 2 * stride, step);
    const auto fourth = load_blocks(d, from + 3 * stride, step);
    const auto even_low = hn::InterleaveLower(d, first, third);
    const auto even_high = hn::InterleaveUpper(d, first, third);
    const auto odd_low = hn::InterleaveLower(d, second, fourth);
    const auto odd_high = hn::InterleaveUpper(d, second, fourth);
    hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, to);
    hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, to + to_stride);
    hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, to + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, to + 3 * to_stride);
  }
}

/// Of source and destination, the one with the larger stride is taken to be in main memory, and the
/// other to be a cached buffer. The loops are ordered so that the former is accessed sequentially.
template <class D, class Source, class T>
HWY_INLINE void transpose_matrix(D d, Matrix<const Source> from, int64_t rows, int64_t columns,
                                 T* to, int64_t to_stride) {
  constexpr int64_t lanes = lanes_of<D>;
  constexpr int64_t block = block_lanes<T>;
  const int64_t stride = from.column_stride;
  if (stride >= to_stride) {
    for (int64_t column = 0; column < columns; column += lanes) {
      const int64_t j = std::min(column, columns - lanes);
      for (int64_t row = 0; row < rows; row += block) {
        const int64_t i = std::min(row, rows - block);
        transpose_tile(d, from.data + j * stride + i, stride, to + i * to_stride + j, to_stride);
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows; row += block) {
    const int64_t i = std::min(row, rows - block);
    for (int64_t column = 0; column < columns; column += lanes) {
      const int64_t j = std::min(column, columns - lanes);
      transpose_tile(d, from.data + j * stride + i, stride, to + i * to_stride + j, to_stride);
    }
  }
}

template <class D, class Source, class T>
HWY_NOINLINE void copy_matrix_of(D d, Matrix<const Source> from, int64_t rows, int64_t columns,
                                 T* to, int64_t to_stride) {
  constexpr int64_t lanes = lanes_of<D>;
  constexpr int64_t block = block_lanes<T>;
  if constexpr (lanes > block) {
    if (columns < lanes) return copy_matrix_of(hn::Half<D>(), from, rows, columns, to, to_stride);
  }
  const int64_t last = columns - lanes;
  if (last >= 0 && from.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i, to += to_stride) {
      const Source* row = &from(i, 0);
      for (int64_t j = 0; j < last; j += lanes) hn::StoreU(load_wide(d, row + j), d, to + j);
      hn::StoreU(load_wide(d, row + last), d, to + last);
    }
  } else if (last >= 0 && from.row_stride == 1 && rows >= block) {
    transpose_matrix(d, from, rows, columns, to, to_stride);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[i * to_stride + j] = static_cast<T>(from(i, j));
    }
  }
}

template <class Source, class T>
void pack_panels_of(Matrix<const Source> from, int64_t rows, int64_t columns, T* to) {
  using D = hn::ScalableTag<T>;
  const D d;
  constexpr int64_t lanes = lanes_of<D>;
  constexpr int64_t width = 2 * lanes;
  // This many rows of a row-major source are read together: few enough for the hardware prefetcher.
  constexpr int64_t streams = 8;

  int64_t column = 0;
  if (from.column_stride == 1) {
    column = columns / width * width;
    for (int64_t row = 0; row < rows; row += streams) {
      const int64_t row_end = std::min(rows, row + streams);
      for (int64_t j = 0; j < column; j += width) {
        for (int64_t i = row; i < row_end; ++i) {
          const Source* source = from.data + i * from.row_stride + j;
          T* panel_row = to + j * rows + i * width;
          hn::StoreU(load_wide(d, source), d, panel_row);
          hn::StoreU(load_wide(d, source + lanes), d, panel_row + lanes);
        }
      }
    }
  }
  for (; column < columns; column += width) {
    T* panel = to + column * rows;
    // Whatever was in the spare lanes could be subnormal, which is slow to multiply.
    if (columns - column < width) std::fill_n(panel, rows * width, T{0});
    copy_matrix_of(d, from.from(0, column), rows, std::min(width, columns - column), panel, width);
  }
}

}  // namespace

template <class T>
void copy_any(const AnyMatrix& from, int64_t rows, int64_t columns, T* to, int64_t stride) {
  const hn::ScalableTag<T> d;
  if constexpr (std::is_same_v<T, float>) {
    if (from.dtype == DType::f16)
      return copy_matrix_of(d, from.as<Half>(), rows, columns, to, stride);
    if (from.dtype == DType::bf16) {
      return copy_matrix_of(d, from.as<BFloat16>(), rows, columns, to, stride);
    }
  }
  copy_matrix_of(d, from.as<T>(), rows, columns, to, stride);
}

template <class T>
void pack_any(const AnyMatrix& from, int64_t rows, int64_t columns, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    if (from.dtype == DType::f16) return pack_panels_of(from.as<Half>(), rows, columns, to);
    if (from.dtype == DType::bf16) return pack_panels_of(from.as<BFloat16>(), rows, columns, to);
  }
  pack_panels_of(from.as<T>(), rows, columns, to);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

template <class T>
void copy_matrix(const AnyMatrix& from, int64_t rows, int64_t columns, T* to, int64_t row_stride) {
  WEFT_DISPATCH(copy_any<T>)(from, rows, columns, to, row_stride);
}

template <class T>
void pack_panels(const AnyMatrix& from, int64_t rows, int64_t columns, T* to) {
  WEFT_DISPATCH(pack_any<T>)(from, rows, columns, to);
}

template <class T>
void store_matrix(Matrix<const T> from, int64_t rows, int64_t columns, void* to, DType dtype,
                  int64_t offset, int64_t row_stride) {
  const AnyMatrix source = any_matrix(from.data, from.row_stride, from.column_stride);
  if (dtype == dtype_of<T>) {
    return copy_matrix(source, rows, columns, static_cast<T*>(to) + offset, row_stride);
  }
  if (from.column_stride != 1) {
    Scratch<T> row_major(rows * columns);
    copy_matrix(source, rows, columns, row_major.data(), columns);
    return store_matrix<T>({row_major.data(), columns}, rows, columns, to, dtype, offset,
                           row_stride);
  }
  for (int64_t i = 0; i < rows; ++i) {
    std::byte* row = static_cast<std::byte*>(to) + (offset + i * row_stride) * size_of(dtype);
    convert(row, dtype, &from(i, 0), dtype_of<T>, columns);
  }
}

template void copy_matrix(const AnyMatrix&, int64_t, int64_t, float*, int64_t);
template void copy_matrix(const AnyMatrix&, int64_t, int64_t, double*, int64_t);
template void pack_panels(const AnyMatrix&, int64_t, int64_t, float*);
template void pack_panels(const AnyMatrix&, int64_t, int64_t, double*);
template void store_matrix(Matrix<const float>, int64_t, int64_t, void*, DType, int64_t, int64_t);
template void store_matrix(Matrix<const double>, int64_t, int64_t, void*, DType, int64_t, int64_t);

}  // namespace weft::cpu
#endif
