// The loops store whole vectors, in rising order of address. So whatever one store writes past the
// end of its data is overwritten by the next.

#include "cpu/convolution/patch.h"

#include <algorithm>

#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/patch.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

/// Sums in flight in correlate_patch(): enough to hide the latency of two FMA units.
constexpr int vectors_per_block = 8;
static_assert(vectors_per_block * native_lanes<float> <= patch_slack);

/// Zeroes `count` elements, and at least one vector. Most padding fits in that vector, and a call
/// to memset would cost more.
template <class T>
HWY_INLINE void zero_gap(T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  hn::StoreU(hn::Zero(d), d, to);
  if (HWY_UNLIKELY(count > native_lanes<T>)) std::fill_n(to, count, T{0});
}

/// Copies `count` elements that are `stride` apart, and reads nothing from `limit` on.
template <class T>
HWY_INLINE void copy_strided(const T* from, int64_t stride, int64_t count, const T* limit, T* to) {
  const hn::ScalableTag<T> d;
  if (stride == 1 && limit - from >= count + native_lanes<T>) {
    for (int64_t i = 0; i < count; i += native_lanes<T>)
      hn::StoreU(hn::LoadU(d, from + i), d, to + i);
  } else if (stride == 2 && limit - from >= 2 * (count + native_lanes<T>)) {
    for (int64_t i = 0; i < count; i += native_lanes<T>) {
      const auto low = hn::LoadU(d, from + 2 * i);
      const auto high = hn::LoadU(d, from + 2 * i + native_lanes<T>);
      hn::StoreU(hn::ConcatEven(d, high, low), d, to + i);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

}  // namespace

template <class T>
void load_patch(const PatchLayout& layout, const T* plane, int64_t channels, const T* limit,
                T* to) {
  const ConvAxis y = layout.y.axis;
  const ConvAxis x = layout.x.axis;
  const int64_t height = layout.y.length;
  const int64_t width = layout.x.length;
  for (int64_t channel = 0; channel < channels; ++channel, plane += y.input * x.input) {
    for (const PatchAxis::Run rows : layout.y.runs) {
      for (const PatchAxis::Run columns : layout.x.runs) {
        zero_gap(to, std::min(rows.begin * width + columns.begin, height * width));
        for (int64_t slot = rows.begin; slot < rows.end; ++slot) {
          const T* row = plane + (rows.first + (slot - rows.begin) * y.stride) * x.input;
          T* first = to + slot * width + columns.begin;
          const int64_t count = columns.end - columns.begin;
          copy_strided(row + columns.first, x.stride, count, limit, first);
          // The padding after this row, and that before the next.
          zero_gap(first + count, slot + 1 < height ? width - count : width - columns.end);
        }
        zero_gap(to + rows.end * width, (height - rows.end) * width);
        to += height * width;
      }
    }
  }
  // Unused lanes load from the slack, where stale subnormal numbers would slow the arithmetic down.
  std::fill_n(to, patch_slack, T{0});
}

template <class T>
void unfold_patch(const PatchLayout& layout, const T* patch, const Window& window, int64_t depth,
                  int64_t width, T* panels) {
  const hn::ScalableTag<T> d;
  const int64_t* offsets = layout.offsets.data();
  const int64_t row_stride = layout.x.length;
  const int64_t row_size = window.columns.size;
  int64_t column = 0;
  for (int64_t left = window.pixels.size; left > 0; left -= width) {
    const int64_t pixels = std::min(width, left);
    if (width == 2 * native_lanes<T> && column + pixels <= row_size) {
      for (int64_t k = 0; k < depth; ++k, panels += width) {
        const T* from = patch + offsets[k] + column;
        hn::StoreU(hn::LoadU(d, from), d, panels);
        hn::StoreU(hn::LoadU(d, from + native_lanes<T>), d, panels + native_lanes<T>);
      }
    } else if (width == 2 * native_lanes<T> && pixels == width && row_size >= native_lanes<T>) {
      // A vector takes its first lanes from one row, and any others from the next.
      int64_t starts[2];
      int64_t gaps[2];
      hn::Mask<decltype(d)> is_first_row[2];
      for (int v = 0; v < 2; ++v) {
        const int64_t place = column + v * native_lanes<T>;
        const int64_t in_row = std::min(native_lanes<T>, row_size - place % row_size);
        starts[v] = place / row_size * row_stride + place % row_size;
        gaps[v] = in_row < native_lanes<T> ? row_stride - row_size : 0;
        is_first_row[v] = hn::FirstN(d, in_row);
      }
      for (int64_t k = 0; k < depth; ++k, panels += width) {
        HWY_UNROLL(2)
        for (int v = 0; v < 2; ++v) {
          const T* from = patch + offsets[k] + starts[v];
          hn::StoreU(
              hn::IfThenElse(is_first_row[v], hn::LoadU(d, from), hn::LoadU(d, from + gaps[v])), d,
              panels + v * native_lanes<T>);
        }
      }
    } else {
      for (int64_t k = 0; k < depth; ++k, panels += width) {
        const T* row = patch + offsets[k];
        // A panel spans several rows of the window, and may start in the middle of the first.
        for (int64_t start = -column; start < pixels; start += row_size, row += row_stride) {
          const int64_t end = std::min(pixels, start + row_size);
          for (int64_t i = std::max<int64_t>(start, 0); i < end; i += native_lanes<T>) {
            hn::StoreU(hn::LoadU(d, row + (i - start)), d, panels + i);
          }
        }
        if (pixels < width) hn::StoreU(hn::Zero(d), d, panels + pixels);
      }
    }
    patch += (column + pixels) / row_size * row_stride;
    column = (column + pixels) % row_size;
  }
}

/// Direct convolution. The patch's rows are treated as one long row, so the outputs that fall
/// between two rows are computed and thrown away.
template <class T>
void correlate_patch(const int64_t* offsets, const T* weights, int64_t depth, T bias,
                     const T* patch, int64_t count, T* sums) {
  using D = hn::ScalableTag<T>;
  const D d;
  for (int64_t i = 0; i < count; i += vectors_per_block * native_lanes<T>) {
    hn::Vec<D> block[vectors_per_block];
    HWY_UNROLL(8)
    for (auto& sum : block) sum = hn::Set(d, bias);
    for (int64_t k = 0; k < depth; ++k) {
      const auto weight = hn::Set(d, weights[k]);
      const T* from = patch + offsets[k] + i;
      HWY_UNROLL(8)
      for (int v = 0; v < vectors_per_block; ++v) {
        block[v] = hn::MulAdd(weight, hn::LoadU(d, from + v * native_lanes<T>), block[v]);
      }
    }
    HWY_UNROLL(8)
    for (int v = 0; v < vectors_per_block; ++v)
      hn::StoreU(block[v], d, sums + i + v * native_lanes<T>);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

template <class T>
Patch<T>::Patch(const Convolution& conv, const T* input, const Windows& windows, int64_t channels)
    : layout_(conv, windows, channels),
      values_(channels * layout_.channel_size() + patch_slack),
      input_(input),
      input_end_(input + conv.batch * conv.groups * conv.in_channels * conv.input_pixels()) {}

template <class T>
void Patch<T>::load(int64_t plane, int64_t channels, const Window& window) {
  if (window.rows.begin != window_.rows.begin) layout_.y.move_to(window.rows.begin);
  if (window.columns.begin != window_.columns.begin) layout_.x.move_to(window.columns.begin);
  window_ = window;
  depth_ = channels * layout_.y.axis.kernel * layout_.x.axis.kernel;
  const T* first = input_ + plane * layout_.y.axis.input * layout_.x.axis.input;
  WEFT_DISPATCH(load_patch<T>)(layout_, first, channels, input_end_, values_.data());
}

template <class T>
void Patch<T>::unfold(int64_t width, T* panels) const {
  WEFT_DISPATCH(unfold_patch<T>)(layout_, values_.data(), window_, depth_, width, panels);
}

template <class T>
void Patch<T>::correlate(const T* weights, T bias, T* sums) const {
  const int64_t count = (window_.rows.size - 1) * row_stride() + window_.columns.size;
  const auto kernel = WEFT_DISPATCH(correlate_patch<T>);
  kernel(layout_.offsets.data(), weights, depth_, bias, values_.data(), count, sums);
}

template class Patch<float>;
template class Patch<double>;

}  // namespace weft::cpu
#endif
