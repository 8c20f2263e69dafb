// Depthwise convolution and max pooling, which both fold a window's pixels channel by channel.
//
// The register tile is up to 8 neighbouring output pixels by one vector of channels. Pixels share a
// tile only if the same taps of their windows lie inside the image. Computing a result twice does
// no harm, so the last vector and the last tile overlap those before them, and no edge needs a
// mask. A pixel that has a tile of its own takes four vectors at a time. The usual depthwise
// kernels have tiles of their own, in `slide_tiles`.

#include <algorithm>
#include <limits>

#include <weft/small_vector.h>
#include <weft/threads.h>

#include "cpu/cache_line.h"
#include "cpu/convolution/channels_last.h"
#include "cpu/copy/transpose.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/channels_last_windows.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using ChannelTag = hn::CappedTag<float, least_window_channels>;
constexpr int64_t channel_lanes = lanes_of<ChannelTag>;
constexpr int most_tile_pixels = 8;
constexpr int64_t cache_line_floats = cache_line_bytes / sizeof(float);

struct WindowTap {
  const float* input;
  const float* weight;
  bool ends_row;
};
using WindowTaps = SmallVector<WindowTap, 49>;

/// Computes `Pixels` output pixels from the pixel `first` on. `taps` point to the inputs of pixel
/// 0, and each further pixel's are `step` floats on.
template <bool Pools, int Pixels>
HWY_NOINLINE void fold_tile(const WindowTaps& taps, int64_t first, int64_t step, int64_t channels,
                            const float* bias, const Bounds* bounds, float* output) {
  const ChannelTag d;
  const auto neutral = hn::Set(d, Pools ? -std::numeric_limits<float>::infinity() : 0.0F);
  const int64_t share = Pixels * std::min<int64_t>(step / channels, 2);
  for (int64_t next = 0; next < channels; next += channel_lanes) {
    const int64_t channel = std::min(next, channels - channel_lanes);
    hn::Vec<ChannelTag> results[Pixels];
    HWY_UNROLL(8)
    for (auto& result : results) result = bias ? hn::LoadU(d, bias + channel) : neutral;
    for (const WindowTap& tap : taps) {
      const float* from = tap.input + first * step + channel;
      if (tap.ends_row) {
        // The hardware prefetcher does not follow these strided loads. So the next tile's part of
        // this input row is prefetched in order, a share of it with each vector of channels.
        const auto ahead = reinterpret_cast<std::uintptr_t>(tap.input) +
                           ((first + Pixels) * step + next * share) * sizeof(float);
        for (int64_t i = 0; i < share * channel_lanes; i += cache_line_floats) {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead + i * sizeof(float)));
        }
      }
      const auto weight = Pools ? neutral : hn::LoadU(d, tap.weight + channel);
      HWY_UNROLL(8)
      for (int i = 0; i < Pixels; ++i) {
        const auto value = hn::LoadU(d, from + i * step);
        results[i] = Pools ? larger(results[i], value) : hn::MulAdd(value, weight, results[i]);
      }
    }
    if (!Pools && bounds) {
      HWY_UNROLL(8)
      for (auto& result : results) result = bounded(d, result, *bounds);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < Pixels; ++i) {
      hn::StoreU(results[i], d, output + (first + i) * channels + channel);
    }
  }
}

/// Computes the pixel `first` alone. Its sums wait for each other less with several vectors.
template <bool Pools>
void fold_pixel(const WindowTaps& taps, int64_t first, int64_t step, int64_t channels,
                const float* bias, const Bounds* bounds, float* output) {
  constexpr int vectors = 4;
  const ChannelTag d;
  const auto neutral = hn::Set(d, Pools ? -std::numeric_limits<float>::infinity() : 0.0F);
  for (int64_t next = 0; next < channels; next += vectors * channel_lanes) {
    int64_t starts[vectors];
    hn::Vec<ChannelTag> results[vectors];
    HWY_UNROLL(4)
    for (int i = 0; i < vectors; ++i) {
      starts[i] = std::min(next + i * channel_lanes, channels - channel_lanes);
      results[i] = bias ? hn::LoadU(d, bias + starts[i]) : neutral;
    }
    for (const WindowTap& tap : taps) {
      HWY_UNROLL(4)
      for (int i = 0; i < vectors; ++i) {
        const auto value = hn::LoadU(d, tap.input + first * step + starts[i]);
        results[i] = Pools ? larger(results[i], value)
                           : hn::MulAdd(value, hn::LoadU(d, tap.weight + starts[i]), results[i]);
      }
    }
    HWY_UNROLL(4)
    for (int i = 0; i < vectors; ++i) {
      hn::StoreU(!Pools && bounds ? bounded(d, results[i], *bounds) : results[i], d,
                 output + first * channels + starts[i]);
    }
  }
}

template <bool Pools>
void fold_pixels(const WindowTaps& taps, int64_t count, int64_t step, int64_t channels,
                 const float* bias, const Bounds* bounds, float* output) {
  constexpr int half = most_tile_pixels / 2;
  int64_t done = 0;
  for (; done + most_tile_pixels <= count; done += most_tile_pixels) {
    fold_tile<Pools, most_tile_pixels>(taps, done, step, channels, bias, bounds, output);
  }
  for (; count >= half && done + 1 < count; done += half) {
    fold_tile<Pools, half>(taps, std::min(done, count - half), step, channels, bias, bounds,
                           output);
  }
  for (; done < count; ++done) fold_pixel<Pools>(taps, done, step, channels, bias, bounds, output);
}

/// A column of tiles of a depthwise convolution with a usual kernel's width and stride. A tile
/// loads each input once for all the pixels that read it, and may reach into the padding. The tiles
/// go down the rows, for one vector of channels, so that most of their inputs are in the L1 cache.
template <int Width, int Stride>
HWY_NOINLINE void slide_tiles(const Convolution& conv, const PackedOperands& operands,
                              Bounds bounds, int64_t image, Span rows, Span pixels) {
  constexpr int reach = (most_tile_pixels - 1) * Stride + Width;
  const ChannelTag d;
  const int64_t channels = conv.groups;
  const ConvAxis y = conv.y;
  const int64_t width = conv.x.input;
  const int64_t left = conv.x.position(pixels.begin, 0);
  const float* const input = operands.input + image * conv.input_pixels() * channels;
  // A column of the padding reads the nearest one inside, and is then masked to zeros.
  int64_t offsets[reach];
  hn::Mask<ChannelTag> is_inside[reach];
  for (int j = 0; j < reach; ++j) {
    const int64_t x = std::clamp<int64_t>(left + j, 0, width - 1);
    offsets[j] = x * channels;
    is_inside[j] = hn::FirstN(d, x == left + j ? channel_lanes : 0);
  }

  for (int64_t next = 0; next < channels; next += channel_lanes) {
    const int64_t channel = std::min(next, channels - channel_lanes);
    const auto bias = operands.bias ? hn::LoadU(d, operands.bias + channel) : hn::Zero(d);
    for (int64_t row = rows.begin; row < rows.end(); ++row) {
      hn::Vec<ChannelTag> sums[most_tile_pixels];
      HWY_UNROLL(8)
      for (auto& sum : sums) sum = bias;
      for (int64_t tap = 0; tap < y.kernel; ++tap) {
        const int64_t line = y.position(row, tap);
        if (line < 0 || line >= y.input) continue;
        const float* const from = input + line * width * channels + channel;
        hn::Vec<ChannelTag> weights[Width];
        HWY_UNROLL(8)
        for (int j = 0; j < Width; ++j)
          weights[j] = hn::LoadU(d, operands.weight + (tap * Width + j) * channels + channel);
        HWY_UNROLL(32)
        for (int j = 0; j < reach; ++j) {
          auto value = hn::IfThenElseZero(is_inside[j], hn::LoadU(d, from + offsets[j]));
#if HWY_ARCH_X86
          asm("" : "+v"(value.raw));  // Otherwise GCC loads it again for each use.
#endif
          HWY_UNROLL(8)
          for (int i = 0; i < most_tile_pixels; ++i) {
            const int place = j - i * Stride;
            if (place >= 0 && place < Width) sums[i] = hn::MulAdd(value, weights[place], sums[i]);
          }
        }
      }
      float* const output = operands.output +
                            ((image * y.output + row) * conv.x.output + pixels.begin) * channels +
                            channel;
      HWY_UNROLL(8)
      for (int i = 0; i < most_tile_pixels; ++i) {
        if (i < pixels.size) hn::StoreU(bounded(d, sums[i], bounds), d, output + i * channels);
      }
    }
  }
}

/// Null for an unusual geometry, and on the oldest processors.
auto find_sliding_tile(const ConvAxis& x) -> decltype(&slide_tiles<3, 1>) {
  if (x.dilation != 1 || (HWY_ARCH_X86 && channel_lanes < 8)) return nullptr;
  if (x.kernel == 3 && x.stride <= 2) return x.stride == 1 ? slide_tiles<3, 1> : slide_tiles<3, 2>;
  if (x.kernel == 5 && x.stride <= 2) return x.stride == 1 ? slide_tiles<5, 1> : slide_tiles<5, 2>;
  return x.kernel == 7 && x.stride == 1 ? slide_tiles<7, 1> : nullptr;
}

}  // namespace

/// Computes some pixels of one output row, where rows are numbered through the whole batch. Without
/// a weight it does max pooling.
void fold_output_row(const Convolution& conv, const PackedOperands& operands, const Bounds* bounds,
                     int64_t batch_row, Span columns) {
  const int64_t channels = conv.groups;
  const float* image = operands.input + batch_row / conv.y.output * conv.input_pixels() * channels;
  const int64_t row = batch_row % conv.y.output;
  const Span down = conv.y.taps_inside(row);
  const auto fold = operands.weight ? fold_pixels<false> : fold_pixels<true>;
  const int64_t whole_end = conv.x.whole_windows().end();
  WindowTaps taps;
  for (int64_t column = columns.begin, count = 1; column < columns.end(); column += count) {
    const Span across = conv.x.taps_inside(column);
    count = across.size == conv.x.kernel ? std::min(whole_end, columns.end()) - column : 1;
    taps.clear();
    for (int64_t i = down.begin; i < down.end(); ++i) {
      for (int64_t j = across.begin; j < across.end(); ++j) {
        const int64_t pixel = conv.y.position(row, i) * conv.x.input + conv.x.position(column, j);
        const int64_t tap = operands.weight ? i * conv.x.kernel + j : 0;
        taps.push_back(
            {image + pixel * channels, operands.weight + tap * channels, j + 1 == across.end()});
      }
    }
    fold(taps, count, count > 1 ? conv.x.stride * channels : 0, channels, operands.bias, bounds,
         operands.output + (batch_row * conv.x.output + column) * channels);
  }
}

/// Computes a rectangle of one image's outputs.
void fold_block(const Convolution& conv, const PackedOperands& operands, const Bounds* bounds,
                int64_t image, Span rows, Span columns) {
  const auto slide = operands.weight ? find_sliding_tile(conv.x) : nullptr;
  for (int64_t row = rows.begin; !slide && row < rows.end(); ++row)
    fold_output_row(conv, operands, bounds, image * conv.y.output + row, columns);
  for (int64_t x = columns.begin; slide && x < columns.end(); x += most_tile_pixels) {
    slide(conv, operands, bounds ? *bounds : Bounds(), image, rows,
          {x, std::min<int64_t>(most_tile_pixels, columns.end() - x)});
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

constexpr int64_t most_task_rows = 4;
/// A task writes at most this many results in each row, so that they are still cached for the
/// epilogue.
constexpr int64_t most_task_elements = 16 << 10;

void fold_windows(const Convolution& conv, const PackedOperands& operands) {
  const auto fold = WEFT_DISPATCH(fold_block);
  const int64_t channels = conv.groups;
  WorkGrid grid{conv.batch, Split::at_most(conv.y.output, 1, most_task_rows),
                Split::at_most(conv.x.output, 8, most_task_elements / channels)};
  // A pooling window may be far larger than the image.
  const int64_t taps =
      std::min(conv.y.kernel, conv.y.input) * std::min(conv.x.kernel, conv.x.input);
  const int64_t depth = direct_cost * taps * channels;
  grid.share_among_threads(depth, 0, 1);
  const std::optional<Bounds> bounds =
      operands.epilogue ? operands.epilogue->take_bounds() : std::nullopt;
  const int64_t row_size = conv.x.output * channels;
  parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      const auto [image, down, across] = grid[position];
      fold(conv, operands, bounds ? &*bounds : nullptr, image, down, across);
      if (!operands.epilogue || bounds) continue;
      operands.epilogue->on_block(
          {(image * conv.y.output + down.begin) * row_size + across.begin * channels, down.size,
           across.size * channels, row_size});
    }
  });
}

}  // namespace

void convolve_depthwise_channels_last(const Convolution& conv, const PackedOperands& operands) {
  fold_windows(conv, operands);
}

bool convolve_small_depthwise(const Convolution& conv, const float* input, const float* weight,
                              const float* bias, float* output) {
  constexpr int64_t most_pixels = 128;
  constexpr int64_t most_channels = 128;
  const int64_t inputs = conv.input_pixels();
  const int64_t outputs = conv.output_pixels();
  if (conv.in_channels != 1 || conv.out_channels != 1 || conv.groups < least_window_channels ||
      outputs > most_pixels || inputs > 4 * most_pixels) {
    return false;
  }
  const auto fold = WEFT_DISPATCH(fold_block);
  const Split blocks = Split::at_most(conv.groups, 1, most_channels);
  const int64_t taps = conv.taps();
  const auto work = static_cast<double>(direct_cost * (taps + 8) * outputs * blocks.largest());
  parallel_for(conv.batch * blocks.parts, grain_for_work(work), [&](int64_t begin, int64_t end) {
    const Scratch<float> pixels(inputs * blocks.largest());
    const Scratch<float> filters(taps * blocks.largest());
    const Scratch<float> sums(outputs * blocks.largest());
    for (int64_t task = begin; task < end; ++task) {
      const auto [first, count] = blocks[task / conv.batch];
      const int64_t plane = task % conv.batch * conv.groups + first;
      if (task == begin || task % conv.batch == 0) {
        transpose(filters.data(), count, weight + first * taps, taps, count, taps, sizeof(float));
      }
      transpose(pixels.data(), count, input + plane * inputs, inputs, count, inputs, sizeof(float));
      const Convolution block = {.groups = count, .y = conv.y, .x = conv.x};
      const PackedOperands operands = {pixels.data(), filters.data(), bias ? bias + first : nullptr,
                                       sums.data()};
      fold(block, operands, nullptr, 0, {0, conv.y.output}, {0, conv.x.output});
      transpose(output + plane * outputs, outputs, sums.data(), count, outputs, count,
                sizeof(float));
    }
  });
  return true;
}

void max_pool_channels_last(const Convolution& windows, const float* input, float* output) {
  fold_windows(windows, {.input = input, .output = output});
}

}  // namespace weft::cpu
#endif
