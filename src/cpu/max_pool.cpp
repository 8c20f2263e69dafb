// A window's maximum is the maximum of its columns' maxima. So the rows under each output row are
// first folded into one padded line, with contiguous loads, and only that line is read with a
// stride. Lines are made a band at a time, since loads at an offset from a recent store would
// stall.
//
// The forward pass keeps no indices. The gradient finds the winners again from the input, which
// costs less memory traffic than writing and reading them. 2x2 windows side by side, the usual kind
// in training, have kernels of their own that work in registers.

#include "cpu/max_pool.h"

#include <cmath>
#include <limits>

#include <weft/threads.h>

#include "cpu/elements.h"
#include "cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t band_bytes = 8192;

template <class T>
constexpr T padding_value =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::lowest();

/// Calls `body(first)` for vectors that cover `count` elements. The last may overlap its neighbour.
template <class D, class Body>
HWY_INLINE void for_each_vector(D /*d*/, std::int64_t count, const Body& body) {
  const std::int64_t last = count - lanes_of<D>;
  for (std::int64_t first = 0; first < last; first += lanes_of<D>) body(first);
  body(last);
}

/// Calls `body(d)` with the widest vector of at most `count` lanes, but not one below 128 bits.
template <class D, class Body>
HWY_INLINE void with_fitting_vector(D d, std::int64_t count, const Body& body) {
  if constexpr (lanes_of<D> * sizeof(hn::TFromD<D>) > 16) {
    if (count < lanes_of<D>) return with_fitting_vector(hn::Half<D>(), count, body);
  }
  body(d);
}

/// Whether the windows are 2x2, side by side, inside the plane, and enough in a row for a vector.
template <class T>
bool are_quads(const PlaneWindows& windows) {
  const auto are_pairs = [](const Windows& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.padding == 0 && axis.dilation == 1 &&
           axis.count == axis.input / 2;
  };
  return are_pairs(windows.rows) && are_pairs(windows.columns) &&
         windows.columns.count * sizeof(T) >= 16;
}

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
void pool_quads(D d, T* out, const T* x, PlaneWindows windows, std::int64_t begin,
                std::int64_t end) {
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
HWY_INLINE void fold_rows(T* line, const T* plane, std::int64_t width, Windows::Span rows,
                          std::int64_t dilation) {
  using D = hn::ScalableTag<T>;
  const D d;
  if (rows.first >= rows.end) {
    std::fill_n(line, width, padding_value<T>);
  } else if (width < lanes_of<D>) {
    auto best = hn::Set(d, padding_value<T>);
    for (std::int64_t row = rows.first; row < rows.end; row += dilation) {
      best = larger(best, load_partial(d, plane + row * width, width, padding_value<T>));
    }
    hn::StoreU(best, d, line);
  } else {
    for_each_vector(d, width, [&](std::int64_t i) HWY_ATTR {
      auto best = hn::LoadU(d, plane + rows.first * width + i);
      for (std::int64_t row = rows.first + dilation; row < rows.end; row += dilation) {
        best = larger(best, hn::LoadU(d, plane + row * width + i));
      }
      hn::StoreU(best, d, line + i);
    });
  }
}

/// The maximum of each window of a padded line. `load(from, count)` gives `count` strided elements.
template <class T, class Load>
HWY_INLINE void fold_line(T* out, const T* line, const Windows& columns, const Load& load) {
  using D = hn::ScalableTag<T>;
  const auto fold = [&](std::int64_t first, std::int64_t count) HWY_ATTR {
    const T* start = line + first * columns.stride;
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
HWY_INLINE void fold_line(T* out, const T* line, const Windows& columns) {
  using D = hn::ScalableTag<T>;
  if (columns.stride == 1) {
    fold_line(out, line, columns,
              [](const T* from, std::int64_t) HWY_ATTR { return hn::LoadU(D(), from); });
  } else if (columns.stride == 2) {
    fold_line(out, line, columns, [](const T* from, std::int64_t) HWY_ATTR {
      return hn::ConcatEven(D(), hn::LoadU(D(), from + lanes_of<D>), hn::LoadU(D(), from));
    });
  } else {
    fold_line(out, line, columns, [&](const T* from, std::int64_t count) HWY_ATTR {
      T picked[lanes_of<D>];
      for (std::int64_t i = 0; i < lanes_of<D>; ++i) {
        picked[i] = from[std::min(i, count - 1) * columns.stride];
      }
      return hn::LoadU(D(), picked);
    });
  }
}

template <class T>
void pool_rows(T* out, const T* x, PlaneWindows windows, std::int64_t begin, std::int64_t end) {
  const Windows& columns = windows.columns;
  const std::int64_t reach = std::max((columns.count - 1) * columns.stride + columns.extent(),
                                      columns.padding + columns.input);
  const std::int64_t pitch = checked_add(reach, 2 * lanes_of<hn::ScalableTag<T>>);
  const std::int64_t band =
      std::clamp<std::int64_t>(band_bytes / std::int64_t{sizeof(T)} / pitch, 1, end - begin);
  const Scratch<T> scratch(band * pitch);
  T* const lines = scratch.data();
  std::fill_n(lines, band * pitch, padding_value<T>);
  RowCursor cursor(windows, begin);
  for (; begin < end; begin += band) {
    const std::int64_t height = std::min(band, end - begin);
    for (std::int64_t i = 0; i < height; ++i, cursor.advance()) {
      fold_rows(lines + i * pitch + columns.padding, x + cursor.plane, columns.input,
                windows.rows.inside(cursor.row), windows.rows.dilation);
    }
    for (std::int64_t i = 0; i < height; ++i) {
      fold_line(out + (begin + i) * columns.count, lines + i * pitch, columns);
    }
  }
}

template <class T>
void max_pool_of(const Tensor& out, const Tensor& x, const PlaneWindows& windows) {
  T* const maxima = out.data<T>();
  const T* const input = x.data<const T>();
  const std::int64_t rows = out.numel() / windows.columns.count;
  const auto pool_range = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    if constexpr (std::is_floating_point_v<T>) {
      if (are_quads<T>(windows)) {
        return with_fitting_vector(
            hn::ScalableTag<T>(), windows.columns.count,
            [&](auto d) HWY_ATTR { pool_quads(d, maxima, input, windows, begin, end); });
      }
    }
    pool_rows(maxima, input, windows, begin, end);
  };
  parallel_for(rows, grain_for(x.numel() / rows), pool_range);
}

/// Calls `visit(window, winner)` with offsets in a plane, for each window that holds an element.
template <class T, class Visit>
void for_each_winner(const T* plane, PlaneWindows windows, const Visit& visit) {
  const std::int64_t width = windows.columns.input;
  for (std::int64_t row = 0; row < windows.rows.count; ++row) {
    const Windows::Span down = windows.rows.inside(row);
    for (std::int64_t column = 0; column < windows.columns.count; ++column) {
      const Windows::Span across = windows.columns.inside(column);
      if (down.first >= down.end || across.first >= across.end) continue;
      std::int64_t winner = down.first * width + across.first;
      T best = padding_value<T>;
      for (std::int64_t i = down.first; i < down.end; i += windows.rows.dilation) {
        for (std::int64_t j = across.first; j < across.end; j += windows.columns.dilation) {
          const T value = plane[i * width + j];
          winner = value > best ? i * width + j : winner;
          best = std::max(best, value);
          if (HWY_UNLIKELY(std::isnan(value))) {
            winner = i * width + j;
            best = value;
          }
        }
      }
      visit(row * windows.columns.count + column, winner);
    }
  }
}

template <class D, class T>
void send_to_quads(D d, T* out, const T* x, const T* values, PlaneWindows windows) {
  const std::int64_t width = windows.columns.input;
  const std::int64_t count = windows.columns.count;
  const auto beats = [](auto later, auto earlier)
                         HWY_ATTR { return hn::Or(hn::Gt(later, earlier), hn::IsNaN(later)); };
  for (std::int64_t row = 0; row < windows.rows.count; ++row) {
    for_each_vector(d, count, [&](std::int64_t i) HWY_ATTR {
      const std::int64_t top = 2 * (row * width + i);
      hn::Vec<D> left[2];
      hn::Vec<D> right[2];
      hn::LoadInterleaved2(d, x + top, left[0], right[0]);
      hn::LoadInterleaved2(d, x + top + width, left[1], right[1]);
      const auto top_right = beats(right[0], left[0]);
      const auto bottom_right = beats(right[1], left[1]);
      const auto bottom = beats(hn::IfThenElse(bottom_right, right[1], left[1]),
                                hn::IfThenElse(top_right, right[0], left[0]));
      const auto value = hn::LoadU(d, values + row * count + i);
      const auto above = hn::IfThenZeroElse(bottom, value);
      const auto below = hn::IfThenElseZero(bottom, value);
      hn::StoreInterleaved2(hn::IfThenZeroElse(top_right, above),
                            hn::IfThenElseZero(top_right, above), d, out + top);
      hn::StoreInterleaved2(hn::IfThenZeroElse(bottom_right, below),
                            hn::IfThenElseZero(bottom_right, below), d, out + top + width);
    });
  }
}

template <class T>
void send_plane(T* out, const T* x, const T* values, const PlaneWindows& windows) {
  const bool quads = are_quads<T>(windows);
  if (!quads || windows.rows.input % 2 != 0 || windows.columns.input % 2 != 0) {
    std::fill_n(out, windows.rows.input * windows.columns.input, 0);
  }
  if (quads) {
    with_fitting_vector(hn::ScalableTag<T>(), windows.columns.count,
                        [&](auto d) HWY_ATTR { send_to_quads(d, out, x, values, windows); });
  } else {
    for_each_winner(x, windows, [&](std::int64_t window, std::int64_t winner) {
      out[winner] += values[window];
    });
  }
}

template <class T>
void take_plane(T* out, const T* x, const T* values, const PlaneWindows& windows) {
  std::fill_n(out, windows.rows.count * windows.columns.count, 0);
  for_each_winner(x, windows,
                  [&](std::int64_t window, std::int64_t winner) { out[window] = values[winner]; });
}

template <class T>
void for_each_plane(void (*kernel)(T*, const T*, const T*, const PlaneWindows&), const Tensor& out,
                    const Tensor& x, const Tensor& values, const PlaneWindows& windows) {
  const std::int64_t input_size = windows.rows.input * windows.columns.input;
  const std::int64_t planes = x.numel() / input_size;
  const std::int64_t out_size = out.numel() / planes;
  const std::int64_t values_size = values.numel() / planes;
  T* const first_out = out.data<T>();
  const T* const first_input = x.data<const T>();
  const T* const first_value = values.data<const T>();
  parallel_for(planes, grain_for(input_size), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      kernel(first_out + i * out_size, first_input + i * input_size, first_value + i * values_size,
             windows);
    }
  });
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

void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows) {
  if (x.dtype() == DType::f32) return for_each_plane(send_plane<float>, out, x, values, windows);
  for_each_plane(send_plane<double>, out, x, values, windows);
}

void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows) {
  if (x.dtype() == DType::f32) return for_each_plane(take_plane<float>, out, x, values, windows);
  for_each_plane(take_plane<double>, out, x, values, windows);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void max_pool(const Tensor& out, const Tensor& x, const PlaneWindows& windows) {
  WEFT_DISPATCH(max_pool)(out, x, windows);
}

void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows) {
  WEFT_DISPATCH(send_to_winners)(out, x, values, windows);
}

void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows) {
  WEFT_DISPATCH(take_from_winners)(out, x, values, windows);
}

}  // namespace weft::cpu
#endif
