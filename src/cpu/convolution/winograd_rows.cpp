// A tile is four adjacent outputs, and a SIMD lane is a tile. For each point of the transform there
// is one product, [out channels, in channels] x [in channels, tiles]. Tiles whose inputs are too
// uneven for the transforms are then computed again, directly.

#include "cpu/convolution/winograd_rows.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <span>
#include <vector>

#include <weft/threads.h>

#include "cpu/convolution/pixel_magnitudes.h"
#include "cpu/convolution/toom_cook.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/winograd_rows.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// Transforms whole vectors of tiles from `row`, into a row of `to` for each point.
void transform_row_inputs(Matrix<const float> map, int points, const float* row, int64_t tiles,
                          Matrix<float> to) {
  const hn::ScalableTag<float> d;
  for (int64_t tile = 0; tile < tiles; tile += native_lanes<float>) {
    hn::Vec<decltype(d)> x[ToomCook::most_points];
    hn::LoadInterleaved4(d, row + 4 * tile, x[0], x[1], x[2], x[3]);
    hn::LoadInterleaved4(d, row + 4 * tile + 4, x[4], x[5], x[6], x[7]);
    for (int point = 0; point < points; ++point) {
      const float* factors = map.data + point * map.row_stride;
      auto sum = hn::Zero(d);
      HWY_UNROLL(8)
      for (int j = 0; j < ToomCook::most_points; ++j) {
        if (j < points) sum = hn::MulAdd(hn::Set(d, factors[j]), x[j], sum);
      }
      hn::StoreU(sum, d, to.data + point * to.row_stride + tile);
    }
  }
}

/// Writes `count` outputs from `sums`, which has a row for each point.
void transform_row_outputs(Matrix<const float> map, int points, Matrix<const float> sums,
                           float bias, int64_t count, float* to) {
  const hn::ScalableTag<float> d;
  constexpr int64_t step = 4 * native_lanes<float>;
  for (int64_t first = 0; first < count; first += step) {
    hn::Vec<decltype(d)> y[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (int point = 0; point < points; ++point) {
      const auto sum = hn::LoadU(d, sums.data + point * sums.row_stride + first / 4);
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i)
        y[i] = hn::MulAdd(hn::Set(d, map.data[i * map.row_stride + point]), sum, y[i]);
    }
    const auto shift = hn::Set(d, bias);
    float last[step];
    const bool is_whole = first + step <= count;
    hn::StoreInterleaved4(y[0] + shift, y[1] + shift, y[2] + shift, y[3] + shift, d,
                          is_whole ? to + first : last);
    if (!is_whole) std::copy_n(last, count - first, to + first);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

/// A map of ToomCook's, in floats.
class FloatMap {
 public:
  explicit FloatMap(const ToomCook::Map& map) {
    for (int i = 0; i < side * side; ++i) values_[i] = static_cast<float>(map[i / side][i % side]);
  }

  Matrix<const float> matrix() const { return {values_.data(), side}; }

 private:
  static constexpr int side = ToomCook::most_points;

  std::array<float, std::size_t{side} * side> values_ = {};
};

class RowWinograd {
 public:
  RowWinograd(const Convolution& conv, const float* weight, const float* bias)
      : conv_(conv), weight_(weight), bias_(bias) {}

  /// Returns false if the weight is not safe to transform.
  bool transform_filters() const {
    constexpr int64_t most_filters = 1024;
    const FloatMap map(maps_.filter);
    const int64_t taps = conv_.x.kernel;
    const Split chunks = Split::at_most(channels_ * conv_.out_channels, 32, most_filters);
    std::atomic<bool> is_safe = true;
    parallel_for(chunks.parts, 4, [&](int64_t begin, int64_t end) {
      std::vector<float> by_tap(taps * most_filters);
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const auto [first, count] = chunks[chunk];
        const float* from = weight_ + first * taps;
        float largest = 0;
        find_pixel_magnitudes({from, count * taps}, 1, count * taps, &largest);
        if (largest > ToomCook::largest_operand) is_safe = false;
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t i = 0; i < count; ++i) by_tap[tap * most_filters + i] = from[i * taps + tap];
        }
        multiply_panels<float>({.rows = points_,
                                .columns = count,
                                .depth = taps,
                                .a = map.matrix(),
                                .b = Panels<float>::in_place(by_tap.data(), most_filters),
                                .c = {&filters_[first], filter_stride_}});
      }
    });
    return is_safe;
  }

  /// Computes some tiles of some output channels of one image.
  void compute(const float* input, Span filters, Span tiles, float* output) const {
    const Span outputs = {4 * tiles.begin,
                          std::min(4 * tiles.size, conv_.x.output - 4 * tiles.begin)};
    const std::vector<int64_t> outliers = find_outliers(input, outputs);
    if (std::ssize(outliers) < outputs.size) multiply(input, filters, outputs, output);
    if (!outliers.empty()) compute_directly(input, filters, outliers, output);
  }

  int points() const { return points_; }

 private:
  /// The part of `size` positions from `start` on that is inside the input.
  Span inside(int64_t start, int64_t size) const {
    const int64_t begin = std::clamp<int64_t>(start, 0, conv_.x.input);
    return {begin, std::clamp<int64_t>(start + size, 0, conv_.x.input) - begin};
  }

  /// The outputs to compute directly: those of uneven tiles, or all if that is most of them.
  std::vector<int64_t> find_outliers(const float* input, Span outputs) const {
    const int64_t start = conv_.x.position(outputs.begin, 0);
    std::vector<float> magnitudes(outputs.size + points_);
    if (const Span read = inside(start, std::ssize(magnitudes)); read.size > 0) {
      find_pixel_magnitudes({input + read.begin, 1, conv_.x.input}, read.size, channels_,
                            &magnitudes[read.begin - start]);
    }
    std::vector<int64_t> outliers;
    for (int64_t first = 0; first < outputs.size; first += 4) {
      const auto [least, largest] = std::ranges::minmax(std::span(&magnitudes[first], points_));
      if (ToomCook::is_even_enough(least, largest)) continue;
      for (int64_t i = first; i < std::min(first + 4, outputs.size); ++i)
        outliers.push_back(outputs.begin + i);
    }
    if (2 * std::ssize(outliers) > outputs.size) {
      outliers.resize(outputs.size);
      std::iota(outliers.begin(), outliers.end(), outputs.begin);
    }
    return outliers;
  }

  void multiply(const float* input, Span filters, Span outputs, float* output) const {
    const int64_t width = panel_width<float>();
    const int64_t tiles = round_up(ceil_div(outputs.size, 4), width / 2);
    const int64_t point_stride = scratch_stride<float>(channels_ * round_up(tiles, width));
    const Scratch<float> inputs(points_ * point_stride);  // [point, panel, channel, tile]
    const auto transform_inputs = WEFT_DISPATCH(transform_row_inputs);
    const int64_t start = conv_.x.position(outputs.begin, 0);
    std::vector<float> padded(4 * tiles + 4);
    const Span read = inside(start, std::ssize(padded));
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const float* row = input + channel * conv_.x.input + read.begin;
      if (read.size < std::ssize(padded)) {
        if (read.size > 0) std::copy_n(row, read.size, &padded[read.begin - start]);
        row = padded.data();
      }
      for (int64_t tile = 0; tile < tiles; tile += width) {
        transform_inputs(input_map_.matrix(), points_, row + 4 * tile,
                         std::min(width, tiles - tile),
                         {&inputs[tile * channels_ + channel * width], point_stride});
      }
    }

    constexpr int64_t strip = 16;
    const int64_t sum_stride = scratch_stride<float>(strip * tiles);
    const Scratch<float> sums(points_ * sum_stride);  // [point, out channel, tile]
    const auto transform_outputs = WEFT_DISPATCH(transform_row_outputs);
    for (int64_t first = filters.begin; first < filters.end(); first += strip) {
      const int64_t count = std::min(strip, filters.end() - first);
      float* const rows = output + first * conv_.x.output + outputs.begin;
      for (int point = 0; point < points_; ++point) {
        multiply_panels<float>(
            {.rows = count,
             .columns = tiles,
             .depth = channels_,
             .a = {&filters_[point * filter_stride_ + first * channels_], channels_},
             .b = Panels<float>::packed(&inputs[point * point_stride], channels_),
             .c = {&sums[point * sum_stride], tiles}});
      }
      for (int64_t i = 0; i < count; ++i) {
        transform_outputs(output_map_.matrix(), points_, {&sums[i * tiles], sum_stride},
                          bias_ ? bias_[first + i] : 0, outputs.size, rows + i * conv_.x.output);
      }
    }
  }

  void compute_directly(const float* input, Span filters, const std::vector<int64_t>& outputs,
                        float* output) const {
    const int64_t taps = conv_.x.kernel;
    const int64_t count = std::ssize(outputs);
    const int64_t stride = scratch_stride<float>(count);
    const Scratch<float> windows(channels_ * taps * stride);
    for (int64_t row = 0; row < channels_ * taps; ++row) {
      const float* from = input + row / taps * conv_.x.input;
      const int64_t shift = conv_.x.position(0, row % taps);
      float* const to = &windows[row * stride];
      for (int64_t i = 0; i < count; ++i) {
        const int64_t x = outputs[i] + shift;
        to[i] = x >= 0 && x < conv_.x.input ? from[x] : 0;
      }
      std::fill(to + count, to + stride, 0.0F);
    }
    const Scratch<float> results(filters.size * stride);
    multiply_panels<float>(
        {.rows = filters.size,
         .columns = count,
         .depth = channels_ * taps,
         .a = Matrix<const float>{weight_, channels_ * taps}.from(filters.begin, 0),
         .b = Panels<float>::in_place(windows.data(), stride),
         .c = {results.data(), stride},
         .addend = Matrix<const float>{bias_, 1, 0}.from(filters.begin, 0)});
    for (int64_t row = 0; row < filters.size; ++row) {
      float* const to = output + (filters.begin + row) * conv_.x.output;
      for (int64_t i = 0; i < count; ++i) to[outputs[i]] = results[row * stride + i];
    }
  }

  const Convolution& conv_;
  const float* weight_;
  const float* bias_;
  int64_t channels_ = conv_.in_channels;
  int points_ = static_cast<int>(conv_.x.kernel) + ToomCook::outputs - 1;
  ToomCook maps_{points_};
  FloatMap input_map_{maps_.input};
  FloatMap output_map_{maps_.output};
  int64_t filter_stride_ = scratch_stride<float>(channels_ * conv_.out_channels);
  Scratch<float> filters_{points_ * filter_stride_};  // [point, out channel, in channel]
};

}  // namespace

bool winograd_convolve_rows(const Convolution& conv, const float* input, const float* weight,
                            const float* bias, float* output) {
  // The transforms of the signal need many channels to pay, and those of the filters many outputs.
  const ConvAxis& x = conv.x;
  if (conv.groups != 1 || !conv.y.is_identity() || conv.y.input != 1 || x.stride != 1 ||
      x.dilation != 1 || x.kernel < 3 || x.kernel > 5 ||
      std::min(conv.in_channels, conv.out_channels) < 64 || x.output < 256 ||
      conv.batch * x.output < 768) {
    return false;
  }
  const RowWinograd method(conv, weight, bias);
  if (!method.transform_filters()) return false;

  // Which outputs are outliers depends on the block, so only the channels are cut for threads.
  const int64_t tile_bytes = method.points() * conv.in_channels * int64_t{sizeof(float)};
  const Split blocks = Split::at_most(ceil_div(x.output, 4), panel_width<float>(),
                                      std::min<int64_t>(96, resident_bytes() / tile_bytes));
  const int64_t block_outputs = 4 * blocks.largest();
  WorkGrid grid{conv.batch * blocks.parts, {conv.out_channels, 16}, {block_outputs, block_outputs}};
  grid.share_among_threads(2 * conv.in_channels, 24);
  parallel_for(grid.tasks(), 1, [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      const WorkGrid::Task task = grid[position];
      const int64_t image = task.index / blocks.parts;
      method.compute(input + image * conv.in_channels * x.input, task.rows,
                     blocks[task.index % blocks.parts],
                     output + image * conv.out_channels * x.output);
    }
  });
  return true;
}

}  // namespace weft::cpu
#endif
