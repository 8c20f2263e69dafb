#include "cpu/convolution/winograd_direct.h"

#include <algorithm>
#include <array>

#include <weft/threads.h>

#include "cpu/convolution/winograd_tiles.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// Gathering a window costs about as much as multiplying it with this many filters.
constexpr int64_t gathering_cost = 24;
/// The weight's gradient takes this many input channels in a task, and this many pixels at a time.
constexpr int64_t gathered_channels = 16;
constexpr int64_t gathered_pixels = 64;

/// Writes some channels of the window of an output pixel, in the weight's order: [channel, tap].
void gather_window(const Convolution& conv, const float* input, int64_t pixel, Span channels,
                   float* to) {
  const Matrix<const float> image = image_by_pixel(conv, input, pixel / conv.output_pixels(),
                                                   conv.input_pixels(), conv.in_channels);
  const int64_t row = pixel / conv.x.output % conv.y.output;
  const int64_t column = pixel % conv.x.output;
  std::array<const float*, filter_taps> taps = {};
  for (int64_t tap = 0; tap < filter_taps; ++tap) {
    const int64_t y = conv.y.position(row, tap / filter_side);
    const int64_t x = conv.x.position(column, tap % filter_side);
    if (y >= 0 && y < conv.y.input && x >= 0 && x < conv.x.input)
      taps[tap] = &image(y * conv.x.input + x, 0);
  }
  for (int64_t channel = channels.begin; channel < channels.end(); ++channel) {
    for (const float* tap : taps) *to++ = tap ? tap[channel * image.column_stride] : 0;
  }
}

/// The channels of an output pixel, as a matrix of one row.
template <class T>
Matrix<T> output_at(const Convolution& conv, T* output, int64_t pixel) {
  const int64_t pixels = conv.output_pixels();
  return image_by_pixel(conv, output, pixel / pixels, pixels, conv.out_channels)
      .from(pixel % pixels, 0);
}

}  // namespace

// sums [filters, pixels] = weight x transposed windows. The weight is the left operand, since that
// needs no packing.
void convolve_at(const Convolution& conv, std::span<const int64_t> pixels,
                 std::span<const int64_t> filters, const float* input, const float* weight,
                 const float* bias, float* output) {
  const int64_t depth = conv.in_channels * filter_taps;
  const int64_t panel = panel_width<float>();
  Scratch<float> chosen;
  if (std::ssize(filters) < conv.out_channels) {
    chosen = Scratch<float>(std::ssize(filters) * depth);
    for (int64_t i = 0; i < std::ssize(filters); ++i)
      std::copy_n(weight + filters[i] * depth, depth, &chosen[i * depth]);
    weight = chosen.data();
  }

  WorkGrid grid{1, {std::ssize(filters), strip_height / 2}, split_panels(std::ssize(pixels))};
  grid.share_among_threads(depth, gathering_cost);
  parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
    const int64_t stride = scratch_stride<float>(depth);
    const Scratch<float> windows(panel * stride);
    const Scratch<float> packed(depth * panel);
    const Scratch<float> sums(grid.rows.largest() * panel);
    for (int64_t position = begin; position < end; ++position) {
      const auto [index, rows, columns] = grid[position];
      for (int64_t j = 0; j < columns.size; ++j) {
        gather_window(conv, input, pixels[columns.begin + j], {0, conv.in_channels},
                      &windows[j * stride]);
      }
      pack_panels(any_matrix(windows.data(), 1, stride), depth, columns.size, packed.data());
      multiply_panels<float>({.rows = rows.size,
                              .columns = columns.size,
                              .depth = depth,
                              .a = {weight + rows.begin * depth, depth},
                              .b = Panels<float>::packed(packed.data(), depth),
                              .c = {sums.data(), panel}});
      for (int64_t j = 0; j < columns.size; ++j) {
        const Matrix<float> to = output_at(conv, output, pixels[columns.begin + j]);
        for (int64_t i = 0; i < rows.size; ++i) {
          const int64_t filter = filters[rows.begin + i];
          to(0, filter) = sums[i * panel + j] + (bias ? bias[filter] : 0);
        }
      }
    }
  });
}

void write_bias_at(const Convolution& conv, std::span<const int64_t> pixels, const float* bias,
                   float* output) {
  const int64_t grain = grain_for_work(scalar_cost * static_cast<double>(conv.out_channels));
  parallel_for(std::ssize(pixels), grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Matrix<float> to = output_at(conv, output, pixels[i]);
      for (int64_t filter = 0; filter < conv.out_channels; ++filter)
        to(0, filter) = bias ? bias[filter] : 0;
    }
  });
}

// weight [out channels, in channels * taps] += transposed gradients x windows.
void add_weight_terms_at(const Convolution& conv, std::span<const int64_t> pixels,
                         const float* input, const float* output, float* weight) {
  const Split channels = Split::at_most(conv.in_channels, 1, gathered_channels);
  const Split chunks = Split::at_most(std::ssize(pixels), 1, gathered_pixels);
  const int64_t stride = round_up(channels.largest() * filter_taps, panel_width<float>());
  const auto work = static_cast<double>(std::ssize(pixels) * stride * conv.out_channels);
  parallel_for(channels.parts, grain_for_work(work), [&](int64_t begin, int64_t end) {
    const Scratch<float> windows(chunks.largest() * stride);
    const Scratch<float> gradients(conv.out_channels * chunks.largest());
    // The micro-kernel reads each row up to a whole number of vectors.
    std::fill_n(windows.data(), chunks.largest() * stride, 0.0F);
    for (int64_t part = begin; part < end; ++part) {
      const Span in = channels[part];
      const Matrix<float> sums{weight + in.begin * filter_taps, conv.in_channels * filter_taps};
      for (int64_t chunk = 0; chunk < chunks.parts; ++chunk) {
        const auto [first, count] = chunks[chunk];
        for (int64_t k = 0; k < count; ++k) {
          gather_window(conv, input, pixels[first + k], in, &windows[k * stride]);
          const Matrix<const float> from = output_at(conv, output, pixels[first + k]);
          for (int64_t out = 0; out < conv.out_channels; ++out)
            gradients[out * count + k] = from(0, out);
        }
        multiply_panels<float>({.rows = conv.out_channels,
                                .columns = in.size * filter_taps,
                                .depth = count,
                                .a = {gradients.data(), count},
                                .b = Panels<float>::in_place(windows.data(), stride),
                                .c = sums,
                                .addend = sums.read_only()});
      }
    }
  });
}

}  // namespace weft::cpu
