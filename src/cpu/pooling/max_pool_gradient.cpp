// The forward pass saves no indices. Each window's winner (its argmax) is found again from the
// input, which takes less memory traffic than writing and reading indices. The lanes of a vector
// are neighbouring windows.

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/pooling/max_pool.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/max_pool_gradient.cpp"
#endif
#include <hwy/foreach_target.h>

#include "core/tensor_impl.h"
#include "cpu/pooling/windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE auto beats(V later, V earlier) {
  return hn::Or(hn::Gt(later, earlier), hn::IsNaN(later));
}

/// For each of a vector of windows, the row and the column of its winner within the window. The
/// column is -1 if no element is larger than the padding.
template <class T>
struct Winners {
  hwy::MakeSigned<T> down[native_lanes<T>];
  hwy::MakeSigned<T> across[native_lanes<T>];
};

/// Searches `count` windows from the one at `first` on, in the given `rows` of a padded plane.
template <class T, class Load>
HWY_INLINE Winners<T> find_winners(const T* first, std::int64_t count, std::int64_t pitch,
                                   PoolWindows::Span rows, const PlaneWindows& windows,
                                   const Load& load) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> di;
  auto best = hn::Set(d, padding_value<T>);
  auto best_down = hn::Zero(di);
  auto best_across = hn::Set(di, -1);
  auto down = hn::Zero(di);
  for (std::int64_t row = rows.first; row < rows.end; row += windows.rows.dilation) {
    auto across = hn::Zero(di);
    for (std::int64_t tap = 0; tap < windows.columns.kernel; ++tap) {
      const auto value = load(first + row * pitch + tap * windows.columns.dilation, count);
      const auto wins = beats(value, best);
      best = hn::IfThenElse(wins, value, best);
      best_down = hn::IfThenElse(hn::RebindMask(di, wins), down, best_down);
      best_across = hn::IfThenElse(hn::RebindMask(di, wins), across, best_across);
      across = hn::Add(across, hn::Set(di, 1));
    }
    down = hn::Add(down, hn::Set(di, 1));
  }
  Winners<T> winners;
  hn::StoreU(best_down, di, winners.down);
  hn::StoreU(best_across, di, winners.across);
  return winners;
}

/// The offset in `plane` of each window's winner, or -1 for a window that holds only padding.
template <class T>
Scratch<std::int64_t> locate_winners(const T* plane, PlaneWindows windows) {
  constexpr std::int64_t lanes = native_lanes<T>;
  const PoolWindows& columns = windows.columns;
  const std::int64_t pitch = padded_row_length<T>(columns);
  const Scratch<T> padded_rows(checked_mul(windows.rows.input, pitch));
  std::fill_n(padded_rows.data(), windows.rows.input * pitch, padding_value<T>);
  for (std::int64_t row = 0; row < windows.rows.input; ++row) {
    std::copy_n(plane + row * columns.input, columns.input,
                &padded_rows[row * pitch + columns.padding]);
  }
  Scratch<std::int64_t> offsets(windows.rows.count * columns.count);
  std::int64_t* next = offsets.data();
  with_strided_load<T>(columns.stride, [&](const auto& load) HWY_ATTR {
    for (std::int64_t row = 0; row < windows.rows.count; ++row) {
      const PoolWindows::Span rows = windows.rows.inside(row);
      for (std::int64_t first = 0; first < columns.count; first += lanes) {
        const std::int64_t count = std::min(lanes, columns.count - first);
        const Winners<T> winners =
            find_winners(&padded_rows[first * columns.stride], count, pitch, rows, windows, load);
        for (std::int64_t i = 0; i < count; ++i) {
          const std::int64_t y = rows.first + winners.down[i] * windows.rows.dilation;
          std::int64_t x =
              (first + i) * columns.stride - columns.padding + winners.across[i] * columns.dilation;
          if (winners.across[i] < 0) x = columns.inside(first + i).first;
          *next++ = y < rows.end && x < columns.input ? y * columns.input + x : -1;
        }
      }
    }
  });
  return offsets;
}

template <class D, class T>
void send_to_2x2(D d, T* out, const T* x, const T* values, PlaneWindows windows) {
  const std::int64_t width = windows.columns.input;
  const std::int64_t count = windows.columns.count;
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
  const bool is_2x2 = are_2x2_windows<T>(windows);
  if (!is_2x2 || windows.rows.input % 2 != 0 || windows.columns.input % 2 != 0) {
    std::fill_n(out, windows.rows.input * windows.columns.input, 0);
  }
  if (is_2x2) {
    with_fitting_vector(hn::ScalableTag<T>(), windows.columns.count,
                        [&](auto d) HWY_ATTR { send_to_2x2(d, out, x, values, windows); });
  } else {
    const Scratch<std::int64_t> winners = locate_winners(x, windows);
    for (std::int64_t i = 0; i < windows.rows.count * windows.columns.count; ++i) {
      if (winners[i] >= 0) out[winners[i]] += values[i];
    }
  }
}

template <class T>
void take_plane(T* out, const T* x, const T* values, const PlaneWindows& windows) {
  const Scratch<std::int64_t> winners = locate_winners(x, windows);
  for (std::int64_t i = 0; i < windows.rows.count * windows.columns.count; ++i) {
    out[i] = winners[i] >= 0 ? values[winners[i]] : 0;
  }
}

template <class T>
void for_each_plane(void (*kernel)(T*, const T*, const T*, const PlaneWindows&), const Tensor& out,
                    const Tensor& x, const Tensor& values, const PlaneWindows& windows,
                    const Epilogue* epilogue) {
  const std::int64_t input_size = windows.rows.input * windows.columns.input;
  const std::int64_t planes = x.numel() / input_size;
  const std::int64_t out_size = out.numel() / planes;
  const std::int64_t values_size = values.numel() / planes;
  T* const first_out = elements_of<T>(out);
  const T* const first_input = x.data<const T>();
  const T* const first_value = values.data<const T>();
  parallel_for(planes, grain_for(input_size), [&](std::int64_t begin, std::int64_t end) {
    FinishedRuns finished(epilogue);
    for (std::int64_t i = begin; i < end; ++i) {
      kernel(first_out + i * out_size, first_input + i * input_size, first_value + i * values_size,
             windows);
      finished.add(i * out_size, out_size);
    }
    finished.flush();
  });
}

}  // namespace

void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows, const Epilogue* epilogue) {
  if (x.dtype() == DType::f32)
    return for_each_plane(send_plane<float>, out, x, values, windows, epilogue);
  for_each_plane(send_plane<double>, out, x, values, windows, epilogue);
}

void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows, const Epilogue* epilogue) {
  if (x.dtype() == DType::f32)
    return for_each_plane(take_plane<float>, out, x, values, windows, epilogue);
  for_each_plane(take_plane<double>, out, x, values, windows, epilogue);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const PlaneWindows& windows, const Epilogue* epilogue) {
  WEFT_DISPATCH(send_to_winners)(out, x, values, windows, epilogue);
}

void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const PlaneWindows& windows, const Epilogue* epilogue) {
  WEFT_DISPATCH(take_from_winners)(out, x, values, windows, epilogue);
}

}  // namespace weft::cpu
#endif
