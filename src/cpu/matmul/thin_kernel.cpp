// A thin product is bound by reading b, so b is read once, as four sequential streams. If b's
// columns are contiguous, the register tile is 3 rows of a by 4 columns of dot products. If its
// rows are, 4 of them at a time are scaled and added to each row of c (axpy).
//
// Tiny products keep one row of the result in a vector of 4 or 8 lanes.

#include "cpu/matmul/thin_kernel.h"

#include <algorithm>
#include <type_traits>

#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/thin_kernel.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/half-inl.h"
#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

/// Rows or columns of b that are read together. With three rows of a, the sums fill 12 registers.
constexpr int thin_streams = 4;
constexpr int dot_tile_rows = 3;

/// Adds the dot products of Rows rows of a with `columns` <= streams contiguous columns of b.
template <int Rows, class T, class Source>
HWY_NOINLINE void add_dots(int64_t columns, int64_t depth, Matrix<const T> a,
                           Matrix<const Source> b, Matrix<T> c) {
  using D = hn::ScalableTag<T>;
  const D d;
  constexpr int64_t lanes = lanes_of<D>;
  static_assert(lanes <= least_dot_depth);

  // The first vector takes the remainder of the depth, and its other lanes are zeroed.
  const int64_t head = (depth - 1) % lanes + 1;
  const auto in_head = hn::FirstN(d, static_cast<size_t>(head));
  const Source* column[thin_streams];
  hn::Vec<D> sums[Rows][thin_streams];
  HWY_UNROLL(4)
  for (int j = 0; j < thin_streams; ++j) {
    column[j] = &b(0, std::min<int64_t>(j, columns - 1));
    const auto weights = load_wide(d, column[j]);
    for (int i = 0; i < Rows; ++i) {
      sums[i][j] = hn::IfThenElseZero(in_head, hn::LoadU(d, &a(i, 0)) * weights);
    }
  }
  for (int64_t k = head; k < depth; k += lanes) {
    hn::Vec<D> row[Rows];
    for (int i = 0; i < Rows; ++i) row[i] = hn::LoadU(d, a.data + i * a.row_stride + k);
    HWY_UNROLL(4)
    for (int j = 0; j < thin_streams; ++j) {
      const auto weights = load_wide(d, column[j] + k);
      for (int i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(row[i], weights, sums[i][j]);
    }
  }
  HWY_UNROLL(4)
  for (int j = 0; j < thin_streams; ++j) {
    if (j >= columns) break;
    for (int i = 0; i < Rows; ++i) c(i, j) += sum_lanes(d, sums[i][j]);
  }
}

/// Adds Depth contiguous rows of b, scaled by a, to each row of c, between two columns.
template <int Depth, class D, class T, class Source>
HWY_NOINLINE void add_scaled_rows(D d, int64_t rows, int64_t column, int64_t column_end,
                                  Matrix<const T> a, Matrix<const Source> b, Matrix<T> c) {
  constexpr int64_t lanes = lanes_of<D>;
  for (int64_t i = 0; i < rows; ++i) {
    hn::Vec<D> factors[Depth];
    for (int k = 0; k < Depth; ++k) factors[k] = hn::Set(d, a(i, k));
    T* sums = &c(i, 0);
    for (int64_t j = column; j < column_end; j += lanes) {
      auto sum = hn::LoadU(d, sums + j);
      HWY_UNROLL(4)
      for (int k = 0; k < Depth; ++k) {
        const Source* weights = b.data + k * b.row_stride + j;
        if constexpr (lanes == 1) {
          sum = hn::MulAdd(factors[k], hn::Set(d, static_cast<T>(*weights)), sum);
        } else {
          sum = hn::MulAdd(factors[k], load_wide(d, weights), sum);
        }
      }
      hn::StoreU(sum, d, sums + j);
    }
  }
}

template <int Depth, class T, class Source>
void add_row_group(int64_t rows, int64_t columns, Matrix<const T> a, Matrix<const Source> b,
                   Matrix<T> c) {
  const hn::ScalableTag<T> d;
  const int64_t whole = columns - columns % static_cast<int64_t>(hn::Lanes(d));
  add_scaled_rows<Depth>(d, rows, 0, whole, a, b, c);
  if (whole < columns) add_scaled_rows<Depth>(hn::CappedTag<T, 1>(), rows, whole, columns, a, b, c);
}

template <class T, class Source>
void add_thin_product_of(int64_t rows, int64_t columns, int64_t depth, Matrix<const T> a,
                         Matrix<const Source> b, Matrix<T> c) {
  // The four streams are a quarter of b apart, so each reads on sequentially from one call to the
  // next. Four adjacent rows or columns would be too short for the hardware prefetcher.
  if (b.row_stride == 1 && depth >= least_dot_depth) {
    const int64_t gap = (columns + thin_streams - 1) / thin_streams;
    for (int64_t j = 0; j < gap; ++j) {
      const int64_t count = (columns - j + gap - 1) / gap;
      for (int64_t i = 0; i < rows; i += dot_tile_rows) {
        const auto add = rows - i == 1   ? add_dots<1, T, Source>
                         : rows - i == 2 ? add_dots<2, T, Source>
                                         : add_dots<dot_tile_rows, T, Source>;
        add(count, depth, a.from(i, 0), {&b(0, j), 1, gap * b.column_stride},
            {&c(i, j), c.row_stride, gap * c.column_stride});
      }
    }
    return;
  }
  const int64_t gap = depth / thin_streams;
  for (int64_t k = 0; k < gap; ++k) {
    add_row_group<thin_streams, T, Source>(rows, columns,
                                           {&a(0, k), a.row_stride, gap * a.column_stride},
                                           {&b(k, 0), gap * b.row_stride, 1}, c);
  }
  for (int64_t k = gap * thin_streams; k < depth; ++k)
    add_row_group<1>(rows, columns, a.from(0, k), b.from(k, 0), c);
}

/// The last vector of a row may read past the row's end in b, and write past it in c. Rows of c are
/// written in rising order, so the next row overwrites the excess.
template <class D, class T>
HWY_NOINLINE void multiply_tiny_range(D d, const TinyProducts<T> products, int64_t begin,
                                      int64_t end) {
  constexpr int64_t lanes = lanes_of<D>;
  T* c = products.c + begin * products.rows * products.columns;
  for (int64_t index = begin; index < end; ++index) {
    const T* a = products.a.data + index * products.a_step;
    const T* b = products.b.data + index * products.b_step;
    for (int64_t i = 0; i < products.rows; ++i, c += products.columns) {
      const T* row = a + i * products.a.row_stride;
      for (int64_t j = 0; j < products.columns; j += lanes) {
        const T* column = b + j * products.b.column_stride;
        auto sum = hn::Zero(d);
        for (int64_t k = 0; k < products.depth; ++k) {
          sum = hn::MulAdd(hn::Set(d, row[k * products.a.column_stride]),
                           hn::LoadU(d, column + k * products.b.row_stride), sum);
        }
        hn::StoreU(sum, d, c + j);
      }
    }
  }
}

/// The same for the smallest matrices, where all of b fits in Depth vectors.
template <int Depth, class D, class T>
HWY_NOINLINE void multiply_by_vectors(D d, const TinyProducts<T> products, int64_t count) {
  T* c = products.c;
  for (int64_t index = 0; index < count; ++index) {
    const T* a = products.a.data + index * products.a_step;
    const T* b = products.b.data + index * products.b_step;
    hn::Vec<D> b_rows[Depth];
    for (int k = 0; k < Depth; ++k) b_rows[k] = hn::LoadU(d, b + k * products.b.row_stride);
    for (int64_t i = 0; i < products.rows; ++i, c += products.columns) {
      const T* row = a + i * products.a.row_stride;
      auto sum = hn::Zero(d);
      for (int k = 0; k < Depth; ++k) {
        sum = hn::MulAdd(hn::Set(d, row[k * products.a.column_stride]), b_rows[k], sum);
      }
      hn::StoreU(sum, d, c);
    }
  }
}

}  // namespace

template <class T>
void add_any_product(int64_t rows, int64_t columns, int64_t depth, Matrix<const T> a,
                     const AnyMatrix& b, Matrix<T> c) {
  if constexpr (std::is_same_v<T, float>) {
    if (b.dtype == DType::f16) return add_thin_product_of(rows, columns, depth, a, b.as<Half>(), c);
    if (b.dtype == DType::bf16)
      return add_thin_product_of(rows, columns, depth, a, b.as<BFloat16>(), c);
  }
  add_thin_product_of(rows, columns, depth, a, b.as<T>(), c);
}

template <class T>
void multiply_all_tiny(const TinyProducts<T>& products) {
  const hn::CappedTag<T, 4> narrow;
  const hn::CappedTag<T, 8> wide;
  const bool fits_narrow = products.columns <= static_cast<int64_t>(hn::Lanes(narrow));
  const auto lanes = static_cast<int64_t>(fits_narrow ? hn::Lanes(narrow) : hn::Lanes(wide));
  // The last few products would read and write past the end of the arrays, so they use scalars.
  int64_t vectorized = 0;
  if (products.b.column_stride == 1 && products.columns % lanes == 0) {
    vectorized = products.count;
  } else if (products.b.column_stride == 1 && products.b_step > 0) {
    const int64_t step = std::min(products.b_step, products.rows * products.columns);
    vectorized = std::max<int64_t>(0, products.count - ceil_div(lanes, step));
  }
  if (!fits_narrow) {
    multiply_tiny_range(wide, products, 0, vectorized);
  } else if (products.depth == 2) {
    multiply_by_vectors<2>(narrow, products, vectorized);
  } else if (products.depth == 3) {
    multiply_by_vectors<3>(narrow, products, vectorized);
  } else if (products.depth == 4) {
    multiply_by_vectors<4>(narrow, products, vectorized);
  } else {
    multiply_tiny_range(narrow, products, 0, vectorized);
  }
  multiply_tiny_range(hn::CappedTag<T, 1>(), products, vectorized, products.count);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

template <class T>
void add_thin_product(int64_t rows, int64_t columns, int64_t depth, Matrix<const T> a,
                      const AnyMatrix& b, Matrix<T> c) {
  WEFT_DISPATCH(add_any_product<T>)(rows, columns, depth, a, b, c);
}

template <class T>
void multiply_tiny(const TinyProducts<T>& products) {
  WEFT_DISPATCH(multiply_all_tiny<T>)(products);
}

template void add_thin_product(int64_t, int64_t, int64_t, Matrix<const float>, const AnyMatrix&,
                               Matrix<float>);
template void add_thin_product(int64_t, int64_t, int64_t, Matrix<const double>, const AnyMatrix&,
                               Matrix<double>);
template void multiply_tiny(const TinyProducts<float>&);
template void multiply_tiny(const TinyProducts<double>&);

}  // namespace weft::cpu
#endif
