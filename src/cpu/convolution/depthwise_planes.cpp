// A register tile is one vector wide and eight rows high, so each vector that it loads serves all
// rows of the kernel. Masked loads supply the padding, and the input is never copied.

#include "cpu/convolution/depthwise_planes.h"

#include <algorithm>

#include <weft/threads.h>

#include "cpu/elementwise/epilogue.h"
#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/depthwise_planes.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
namespace {

/// Without `IsAtEdge`, all rows that the tile reads must be inside the plane.
template <int Height, bool IsAtEdge>
void correlate_tile_row(const ConvAxis y, const ConvAxis x, const float* input, const float* filter,
                        float bias, int64_t row, float* output) {
  const hn::ScalableTag<float> d;
  constexpr int64_t lanes = native_lanes<float>;
  const int64_t top = y.position(row, 0);
  output += row * x.output;
  for (int64_t start = 0; start < x.output; start += lanes) {
    // The last tile overlaps its neighbour, which is cheaper than partial stores.
    const int64_t column = std::max<int64_t>(0, std::min(start, x.output - lanes));
    hn::Vec<decltype(d)> sums[depthwise_tile_rows];
    HWY_UNROLL(8)
    for (int i = 0; i < depthwise_tile_rows; ++i) {
      sums[i] = hn::Set(d, bias);
      // The hardware does not foresee this order. These are the next row of tiles' lines.
      const int64_t ahead = start * depthwise_tile_rows + i * lanes;
      __builtin_prefetch(input + (top + depthwise_tile_rows + Height - 1) * x.input + ahead);
      __builtin_prefetch(output + depthwise_tile_rows * x.output + ahead, 1);
    }
    for (int64_t tap = 0; tap < x.kernel; ++tap) {
      const int64_t left = std::clamp(column - x.padding + tap * x.dilation, -lanes, x.input);
      const auto before = [&](int64_t place) {
        return static_cast<std::size_t>(std::clamp<int64_t>(place - left, 0, lanes));
      };
      const auto inside = hn::AndNot(hn::FirstN(d, before(0)), hn::FirstN(d, before(x.input)));
      hn::Vec<decltype(d)> weights[Height];
      HWY_UNROLL(8)
      for (int k = 0; k < Height; ++k) weights[k] = hn::Set(d, filter[k * x.kernel + tap]);
      int64_t place = top * x.input + left;
      HWY_UNROLL(16)
      for (int i = 0; i < depthwise_tile_rows + Height - 1; ++i, place += x.input) {
        const bool is_padding = IsAtEdge && (top + i < 0 || top + i >= y.input);
        const auto values = is_padding ? hn::Zero(d) : hn::MaskedLoad(inside, d, input + place);
        HWY_UNROLL(8)
        for (int k = 0; k < Height; ++k) {
          if (i >= k && i - k < depthwise_tile_rows)
            sums[i - k] = hn::MulAdd(weights[k], values, sums[i - k]);
        }
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < depthwise_tile_rows; ++i) {
      float* const to = output + i * x.output + column;
      x.output < lanes ? store_partial(sums[i], d, to, x.output) : hn::StoreU(sums[i], d, to);
    }
  }
}

template <int Height>
void correlate_plane(const Convolution& conv, const float* input, const float* filter, float bias,
                     Span rows, float* output) {
  for (int64_t start = rows.begin; start < rows.end(); start += depthwise_tile_rows) {
    const int64_t row = std::min(start, rows.end() - depthwise_tile_rows);
    const bool is_at_edge =
        conv.y.position(row, 0) < 0 ||
        conv.y.position(row + depthwise_tile_rows - 1, Height - 1) >= conv.y.input;
    (is_at_edge
         ? correlate_tile_row<Height, true>
         : correlate_tile_row<Height, false>)(conv.y, conv.x, input, filter, bias, row, output);
  }
}

}  // namespace

PlaneKernel plane_kernel(const Convolution& conv) {
  // AVX2's partial stores are slow.
  if (conv.x.output < 8) return nullptr;
  if (conv.y.kernel == 3) return correlate_plane<3>;
  if (conv.y.kernel == 5) return correlate_plane<5>;
  return conv.y.kernel == 7 ? correlate_plane<7> : nullptr;
}
#else
PlaneKernel plane_kernel(const Convolution& /*conv*/) { return nullptr; }
#endif

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

bool convolve_depthwise_planes(const Convolution& conv, const float* input, const float* weight,
                               const float* bias, float* output, const Epilogue* epilogue) {
  constexpr int64_t usual_band_pixels = 4096;
  if (conv.in_channels != 1 || conv.y.stride != 1 || conv.x.stride != 1 || conv.y.dilation != 1 ||
      conv.y.output < depthwise_tile_rows) {
    return false;
  }
  const PlaneKernel kernel = WEFT_DISPATCH(plane_kernel)(conv);
  if (!kernel) return false;

  // Bands are whole tiles high, but for the last, which also takes the rows that are left over.
  const Split bands = Split::at_most(conv.y.output - conv.y.output % depthwise_tile_rows,
                                     depthwise_tile_rows, usual_band_pixels / conv.x.output);
  const int64_t channels = conv.groups * conv.out_channels;
  const int64_t grain = grain_for_work(static_cast<double>(direct_cost * conv.taps()) *
                                       static_cast<double>(bands.largest() * conv.x.output));
  parallel_for(conv.batch * channels * bands.parts, grain, [&](int64_t begin, int64_t end) {
    FinishedRuns finished(epilogue);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t plane = task / bands.parts;
      const int64_t channel = plane % channels;
      Span rows = bands[task % bands.parts];
      if (rows.end() == bands.size) rows.size = conv.y.output - rows.begin;
      kernel(conv, input + plane / conv.out_channels * conv.input_pixels(),
             weight + channel * conv.taps(), bias ? bias[channel] : 0, rows,
             output + plane * conv.output_pixels());
      finished.add(plane * conv.output_pixels() + rows.begin * conv.x.output,
                   rows.size * conv.x.output);
    }
    finished.flush();
  });
  return true;
}

}  // namespace weft::cpu
#endif
