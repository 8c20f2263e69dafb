// Max pooling is separable. For each output row, the input rows under it are first reduced to one
// padded row of column maxima, with contiguous loads. Only that row is then read with a stride. A
// band of such rows is written before any is read, since an unaligned load from a recent store
// would stall.
//
// 2x2 windows with stride 2, the usual kind, need no such buffer and stay in registers.

#include "cpu/pooling/max_pool.h"

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/max_pool.cpp"
#endif
#include <hwy/foreach_target.h>

#include "core/tensor_impl.h"
#include "cpu/pooling/windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t band_bytes = 8192;

/// Counts through the rows of the output, which are numbered across all planes.
struct RowCursor {
  RowCursor(const PlaneWindows& windows, std::int64_t number)
      : rows(windows.rows.count),
        plane_size(windows.rows.input * windows.columns.input),
        row(number % rows),
        plane(number / rows * plane_size) {}

  void advance() {
    if (++row < rows) return;
    row = 0;
    plane += plane_size;
  }

  std::int64_t rows;
  std::int64_t plane_size;
  std::int64_t row;
  std::int64_t plane;  ///< The offset of the input's plane.
};

template <class D, class T>
void pool_2x2(D d, T* out, const T* x, PlaneWindows windows, std::int64_t begin, std::int64_t end) {
  const std::int64_t width = windows.columns.input;
  const std::int64_t count = windows.columns.count;
  RowCursor cursor(windows, begin);
  for (std::int64_t number = begin; number < end; ++number, cursor.advance()) {
    const T* top = x + cursor.plane + 2 * cursor.row * width;
    for_each_vector(d, count, [&](std::int64_t i) HWY_ATTR {
      const T* at = top + 2 * i;
      const auto low = larger(hn::LoadU(d, at), hn::LoadU(d, at + width));
      const auto high =
          larger(hn::LoadU(d, at + lanes_of<D>), hn::LoadU(d, at + lanes_of<D> + width));
      hn::StoreU(larger(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low)), d,
                 out + number * count + i);
    });
  }
}

/// The maximum of each column of `plane` over some of its rows.
template <class T>
HWY_INLINE void max_down_columns(T* padded_row, const T* plane, std::int64_t width,
                                 PoolWindows::Span rows, std::int64_t dilation) {
  using D = hn::ScalableTag<T>;
  const D d;
  if (rows.first >= rows.end) {
    std::fill_n(padded_row, width, padding_value<T>);
  } else if (width < lanes_of<D>) {
    auto best = hn::Set(d, padding_value<T>);
    for (std::int64_t row = rows.first; row < rows.end; row += dilation) {
      best = larger(best, load_partial(d, plane + row * width, width, padding_value<T>));
    }
    hn::StoreU(best, d, padded_row);
  } else {
    for_each_vector(d, width, [&](std::int64_t i) HWY_ATTR {
      auto best = hn::LoadU(d, plane + rows.first * width + i);
      for (std::int64_t row = rows.first + dilation; row < rows.end; row += dilation) {
        best = larger(best, hn::LoadU(d, plane + row * width + i));
      }
      hn::StoreU(best, d, padded_row + i);
    });
  }
}

/// The maximum of each window along a padded row.
template <class T, class Load>
HWY_INLINE void max_along_row(T* out, const T* padded_row, const PoolWindows& columns,
                              const Load& load) {
  using D = hn::ScalableTag<T>;
  const auto fold = [&](std::int64_t first, std::int64_t count) HWY_ATTR {
    const T* start = padded_row + first * columns.stride;
    auto best = load(start, count);
    for (std::int64_t tap = 1; tap < columns.kernel; ++tap) {
      best = larger(best, load(start + tap * columns.dilation, count));
    }
    return best;
  };
  if (columns.count < lanes_of<D>) {
    return store_partial(fold(0, columns.count), D(), out, columns.count);
  }
  for_each_vector(D(), columns.count,
                  [&](std::int64_t i) HWY_ATTR { hn::StoreU(fold(i, lanes_of<D>), D(), out + i); });
}

template <class T>
void pool_rows(T* out, const T* x, PlaneWindows windows, std::int64_t begin, std::int64_t end) {
  const PoolWindows& columns = windows.columns;
  const std::int64_t pitch = padded_row_length<T>(columns);
  const std::int64_t band =
      std::clamp<std::int64_t>(band_bytes / std::int64_t{sizeof(T)} / pitch, 1, end - begin);
  const Scratch<T> scratch(band * pitch);
  T* const padded_rows = scratch.data();
  std::fill_n(padded_rows, band * pitch, padding_value<T>);
  RowCursor cursor(windows, begin);
  for (; begin < end; begin += band) {
    const std::int64_t height = std::min(band, end - begin);
    for (std::int64_t i = 0; i < height; ++i, cursor.advance()) {
      max_down_columns(padded_rows + i * pitch + columns.padding, x + cursor.plane, columns.input,
                       windows.rows.inside(cursor.row), windows.rows.dilation);
    }
    with_strided_load<T>(columns.stride, [&](const auto& load) HWY_ATTR {
      for (std::int64_t i = 0; i < height; ++i) {
        max_along_row(out + (begin + i) * columns.count, padded_rows + i * pitch, columns, load);
      }
    });
  }
}

template <class T>
void max_pool_of(const Tensor& out, const Tensor& x, const PlaneWindows& windows) {
  T* const maxima = elements_of<T>(out);
  const T* const input = x.data<const T>();
  const std::int64_t rows = out.numel() / windows.columns.count;
  const auto pool_range = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    if constexpr (std::is_floating_point_v<T>) {
      if (are_2x2_windows<T>(windows)) {
        return with_fitting_vector(
            hn::ScalableTag<T>(), windows.columns.count,
            [&](auto d) HWY_ATTR { pool_2x2(d, maxima, input, windows, begin, end); });
      }
    }
    pool_rows(maxima, input, windows, begin, end);
  };
  parallel_for(rows, grain_for(x.numel() / rows), pool_range);
}

}  // namespace

void max_pool(const Tensor& out, const Tensor& x, const PlaneWindows& windows) {
  switch (x.dtype()) {
    case DType::i32:
      return max_pool_of<std::int32_t>(out, x, windows);
    case DType::i64:
      return max_pool_of<std::int64_t>(out, x, windows);
    case DType::f32:
      return max_pool_of<float>(out, x, windows);
    default:
      return max_pool_of<double>(out, x, windows);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void max_pool(const Tensor& out, const Tensor& x, const PlaneWindows& windows) {
  WEFT_DISPATCH(max_pool)(out, x, windows);
}

}  // namespace weft::cpu
#endif
