#include "cpu/convolution/small_planes.h"

#include <vector>

#include <weft/threads.h>

#include "cpu/matmul/gemm.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

constexpr int64_t most_small_plane_pixels = 12;
/// This path gathers the input element by element, which pays only with this many output channels.
constexpr int64_t least_small_plane_channels = 32;
constexpr int64_t in_padding = -1;

/// For each output pixel and each tap, the place in an input plane that it reads.
std::vector<int64_t> find_sources(const Convolution& conv) {
  const auto position = [](const ConvAxis& axis, int64_t output, int64_t tap) {
    const int64_t input = output * axis.stride - axis.padding + tap * axis.dilation;
    return input >= 0 && input < axis.input ? input : in_padding;
  };
  std::vector<int64_t> sources;
  for (int64_t pixel = 0; pixel < conv.output_pixels(); ++pixel) {
    for (int64_t tap = 0; tap < conv.taps(); ++tap) {
      const int64_t y = position(conv.y, pixel / conv.x.output, tap / conv.x.kernel);
      const int64_t x = position(conv.x, pixel % conv.x.output, tap % conv.x.kernel);
      sources.push_back(y == in_padding || x == in_padding ? in_padding : y * conv.x.input + x);
    }
  }
  return sources;
}

/// Calls `work(image, row)` in parallel for each group of each image. `row` is where its pixels
/// start in a matrix of [groups * batch * pixels, width].
template <class Work>
void for_each_image(const Convolution& conv, int64_t width, const Work& work) {
  const int64_t grain =
      grain_for_work(scalar_cost * static_cast<double>(conv.output_pixels() * width));
  parallel_for(conv.batch * conv.groups, grain, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      work(image, (image % conv.groups * conv.batch + image / conv.groups) * conv.output_pixels());
    }
  });
}

/// The input as [groups, batch * pixels, channels * taps].
template <class T>
Scratch<T> unfold_batch(const Convolution& conv, const T* input) {
  const int64_t taps = conv.taps();
  const int64_t depth = conv.in_channels * taps;
  const std::vector<int64_t> sources = find_sources(conv);
  Scratch<T> unfolded(checked_mul(conv.groups * conv.batch * conv.output_pixels(), depth));
  for_each_image(conv, depth, [&](int64_t image, int64_t row) {
    T* to = unfolded.data() + row * depth;
    for (int64_t pixel = 0; pixel < conv.output_pixels(); ++pixel) {
      const int64_t* source = sources.data() + pixel * taps;
      for (int64_t channel = 0; channel < conv.in_channels; ++channel) {
        const T* plane = input + (image * conv.in_channels + channel) * conv.input_pixels();
        for (int64_t i = 0; i < taps; ++i)
          *to++ = source[i] == in_padding ? T{0} : plane[source[i]];
      }
    }
  });
  return unfolded;
}

template <class T>
MatrixBatch per_group(const T* data, int64_t rows, int64_t columns) {
  return {any_matrix(data, columns), {rows * columns}};
}

}  // namespace

bool has_small_planes(const Convolution& conv) {
  return conv.output_pixels() <= most_small_plane_pixels &&
         conv.out_channels >= least_small_plane_channels;
}

template <class T>
void convolve_small(const Convolution& conv, const T* input, const T* weight, const T* bias,
                    T* output) {
  const int64_t pixels = conv.output_pixels();
  const int64_t rows = conv.batch * pixels;
  const int64_t channels = conv.out_channels;
  const int64_t depth = conv.in_channels * conv.taps();
  const Scratch<T> unfolded = unfold_batch(conv, input);
  const Scratch<T> sums(conv.groups * rows * channels);
  gemm({.batch = {conv.groups},
        .rows = rows,
        .columns = channels,
        .depth = depth,
        .a = per_group(unfolded.data(), rows, depth),
        .b = per_group(weight, channels, depth).transposed(),
        .c = sums.data(),
        .c_dtype = dtype_of<T>});
  for_each_image(conv, channels, [&](int64_t image, int64_t row) {
    T* to = output + image * channels * pixels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T offset = bias ? bias[image % conv.groups * channels + channel] : T{0};
      for (int64_t i = 0; i < pixels; ++i) *to++ = sums[(row + i) * channels + channel] + offset;
    }
  });
}

template <class T>
void convolve_small_for_weight(const Convolution& conv, const T* input, const T* output,
                               T* weight) {
  const int64_t pixels = conv.output_pixels();
  const int64_t rows = conv.batch * pixels;
  const int64_t channels = conv.out_channels;
  const int64_t depth = conv.in_channels * conv.taps();
  const Scratch<T> unfolded = unfold_batch(conv, input);
  const Scratch<T> gathered(conv.groups * rows * channels);
  for_each_image(conv, channels, [&](int64_t image, int64_t row) {
    copy_matrix(any_matrix(output + image * channels * pixels, 1, pixels), pixels, channels,
                gathered.data() + row * channels, channels);
  });
  gemm({.batch = {conv.groups},
        .rows = channels,
        .columns = depth,
        .depth = rows,
        .a = per_group(gathered.data(), rows, channels).transposed(),
        .b = per_group(unfolded.data(), rows, depth),
        .c = weight,
        .c_dtype = dtype_of<T>});
}

template void convolve_small(const Convolution&, const float*, const float*, const float*, float*);
template void convolve_small(const Convolution&, const double*, const double*, const double*,
                             double*);
template void convolve_small_for_weight(const Convolution&, const float*, const float*, float*);
template void convolve_small_for_weight(const Convolution&, const double*, const double*, double*);

}  // namespace weft::cpu
