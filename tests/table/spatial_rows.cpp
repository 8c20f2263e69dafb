// Convolution, pooling and interpolation.

#include <algorithm>
#include <cmath>

#include "table/table.h"

namespace weft::test {
namespace {

/// An option's value for one spatial axis.
std::int64_t on_axis(const Ints& option, int axis) { return option[option.size() == 1 ? 0 : axis]; }

/// Calls `visit(dense, sparse, tap)` for each term of a convolution: the position in the array that
/// has an element per window, in the one that the windows slide over, and in the weight.
void for_each_term(const Array& dense, const Array& sparse, const Array& weight,
                   const ConvOptions& options, const std::function<void(At, At, At)>& visit) {
  for_each_position(dense.shape, [&](At window) {
    const std::int64_t group = window[1] / (dense.size(1) / options.groups);
    Position place = window;
    for_each_position(with(weight.shape, 0, 1), [&](At tap) {
      place[1] = group * weight.size(1) + tap[1];
      for (int i = 0; i + 2 < dense.dim(); ++i) {
        place[i + 2] = window[i + 2] * on_axis(options.stride, i) - on_axis(options.padding, i) +
                       tap[i + 2] * on_axis(options.dilation, i);
      }
      if (sparse.contains(place)) visit(window, place, with(tap, 0, window[1]));
    });
  });
}

/// An output with each channel's bias, if the third input is one.
Array biases(Given x, Shape shape) {
  shape.insert(shape.begin(), x[0].size(0));
  return generate(shape, [&](At p) { return x.size() > 2 ? x[2]({p[1]}) : 0; });
}

Tensor bias_of(In in) { return in.tensors.size() > 2 ? in[2] : Tensor(); }

void add_convolution_rows(Table& t) {
  // `sample` is the shape of the output, without the batch.
  const auto add = [&](const char* name, std::initializer_list<Input> inputs,
                       const ConvOptions& options, const Shape& sample) {
    t.add(
        name, floats, inputs,
        [=](In in) {
          return in[0].dim() == 3 ? conv1d(in[0], in[1], bias_of(in), options)
                                  : conv2d(in[0], in[1], bias_of(in), options);
        },
        [=](Given x) {
          Array y = biases(x, sample);
          for_each_term(y, x[0], x[1], options,
                        [&](At out, At in, At tap) { y[out] += x[0](in) * x[1](tap); });
          return y;
        });
  };
  add("conv1d", {data({batch, 3, 21}), data({4, 3, 3}), data({4})}, {}, {4, 19});
  add("conv1d/everything", {data({batch, 4, 11}), data({6, 2, 3})},
      {.stride = 2, .padding = 3, .dilation = 2, .groups = 2}, {6, 7});
  add("conv2d", {data({batch, 3, 4, 5}), data({4, 3, 3, 3}), data({4})}, {.padding = 1}, {4, 4, 5});
  add("conv2d/pointwise", {data({batch, 5, 3, 4}), data({7, 5, 1, 1}), data({7})}, {}, {7, 3, 4});
  add("conv2d/depthwise", {data({batch, 3, 4, 9}), data({3, 1, 3, 3}), data({3})},
      {.padding = 1, .groups = 3}, {3, 4, 9});
  add("conv2d/everything", {data({batch, 4, 6, 7}), data({6, 2, 2, 3})},
      {.stride = {2, 3}, .padding = {0, 2}, .dilation = {2, 1}, .groups = 2}, {6, 2, 3});
}

void add_transposed_convolution_rows(Table& t) {
  const auto add = [&](const char* name, std::initializer_list<Input> inputs,
                       const ConvTransposeOptions& options, const Shape& sample) {
    const ConvOptions windows = {options.stride, options.padding, options.dilation, options.groups};
    t.add(
        name, floats, inputs,
        [=](In in) {
          return in[0].dim() == 3 ? conv_transpose1d(in[0], in[1], bias_of(in), options)
                                  : conv_transpose2d(in[0], in[1], bias_of(in), options);
        },
        [=](Given x) {
          Array y = biases(x, sample);
          for_each_term(x[0], y, x[1], windows,
                        [&](At in, At out, At tap) { y[out] += x[0](in) * x[1](tap); });
          return y;
        });
  };
  add("conv_transpose1d", {data({batch, 3, 9}), data({3, 4, 3}), data({4})}, {.stride = 2},
      {4, 19});
  add("conv_transpose2d", {data({batch, 3, 3, 4}), data({3, 2, 4, 4}), data({2})},
      {.stride = 2, .padding = 1}, {2, 6, 8});
  add("conv_transpose2d/everything", {data({batch, 4, 3, 4}), data({4, 3, 2, 3})},
      {.stride = {2, 3},
       .padding = {0, 2},
       .output_padding = {1, 2},
       .dilation = {2, 1},
       .groups = 2},
      {6, 8, 10});
}

/// One element of the result, from the line of the input that it lies on.
using Resample = std::function<double(const Line& line, int axis, std::int64_t place)>;

/// An op that treats each of the last axes by itself, and gives them `sizes`.
Reference separable(const Shape& sizes, const Resample& resample) {
  return [=](Given x) {
    Array result = x[0];
    const auto count = static_cast<int>(sizes.size());
    for (int axis = 0; axis < count; ++axis) {
      result = along(result, axis - count, [&](const Line& line) {
        return generate({sizes[axis]}, [&](At p) { return resample(line, axis, p[0]); }).values;
      });
    }
    return result;
  };
}

/// The elements of a window that lie on the line.
Line window_of(const Line& line, std::int64_t start, std::int64_t taps, std::int64_t dilation) {
  Line window;
  for (std::int64_t i = start; i < start + taps * dilation; i += dilation) {
    if (i >= 0 && i < std::ssize(line)) window.push_back(line[i]);
  }
  return window;
}

std::int64_t window_start(const Ints& kernel, const Ints& stride, const Ints& padding, int axis,
                          std::int64_t place) {
  return place * on_axis(stride.empty() ? kernel : stride, axis) - on_axis(padding, axis);
}

void add_max_pool_rows(Table& t) {
  const auto add = [&](const char* name, const Shape& shape, const Ints& kernel,
                       const MaxPoolOptions& options, const Shape& sizes) {
    const auto op = sizes.size() == 1 ? max_pool1d : max_pool2d;
    t.add(
        name, numbers, {data(shape)}, [=](In in) { return op(in[0], kernel, options); },
        separable(sizes, [=](const Line& line, int axis, std::int64_t place) {
          const std::int64_t start =
              window_start(kernel, options.stride, options.padding, axis, place);
          const Line window =
              window_of(line, start, on_axis(kernel, axis), on_axis(options.dilation, axis));
          return *std::max_element(window.begin(), window.end());
        }));
  };
  add("max_pool1d", {batch, 2, 21}, 3, {.stride = 1}, {19});
  add("max_pool2d", {batch, 2, 5, 20}, 2, {}, {2, 10});
  add("max_pool2d/overlapping", {batch, 2, 6, 7}, 3, {.stride = 2, .padding = 1}, {3, 4});
  add("max_pool2d/everything", {2, 8, 7}, {3, 2},
      {.stride = {2, 3}, .padding = {0, 1}, .dilation = {2, 1}, .ceil_mode = true}, {3, 3});
}

void add_average_pool_rows(Table& t) {
  const auto add = [&](const char* name, const Shape& shape, const Ints& kernel,
                       const AvgPoolOptions& options, const Shape& sizes) {
    const auto op = sizes.size() == 1 ? avg_pool1d : avg_pool2d;
    t.add(
        name, floats, {data(shape)}, [=](In in) { return op(in[0], kernel, options); },
        separable(sizes, [=](const Line& line, int axis, std::int64_t place) {
          const std::int64_t start =
              window_start(kernel, options.stride, options.padding, axis, place);
          const Line window = window_of(line, start, on_axis(kernel, axis), 1);
          if (!options.count_include_pad) return mean_of(window);
          const std::int64_t room = std::ssize(line) + on_axis(options.padding, axis) - start;
          return sum_of(window) / static_cast<double>(std::min(on_axis(kernel, axis), room));
        }));
  };
  add("avg_pool1d", {batch, 2, 21}, 3, {.stride = 1}, {19});
  add("avg_pool2d", {batch, 2, 5, 20}, 2, {}, {2, 10});
  add("avg_pool2d/ceil_mode", {batch, 2, 6, 7}, 3, {.stride = 2, .padding = 1, .ceil_mode = true},
      {4, 4});
  add("avg_pool2d/without_padding", {2, 6, 7}, {3, 2},
      {.stride = {2, 3}, .padding = 1, .count_include_pad = false}, {3, 3});

  const auto adaptive = [&](const char* name, const Shape& shape, const Ints& sizes) {
    const auto op = sizes.size() == 1 ? adaptive_avg_pool1d : adaptive_avg_pool2d;
    t.add(
        name, floats, {data(shape)}, [=](In in) { return op(in[0], sizes); },
        separable(sizes, [=](const Line& line, int axis, std::int64_t place) {
          const std::int64_t start = place * std::ssize(line) / sizes[axis];
          const std::int64_t end = ((place + 1) * std::ssize(line) + sizes[axis] - 1) / sizes[axis];
          return mean_of(window_of(line, start, end - start, 1));
        }));
  };
  adaptive("adaptive_avg_pool1d", {batch, 2, 19}, 4);
  adaptive("adaptive_avg_pool2d", {batch, 2, 7, 3}, {3, 5});
  adaptive("adaptive_avg_pool2d/global", {batch, 2, 4, 5}, {1, 1});
}

void add_interpolate_rows(Table& t) {
  const auto add = [&](const char* name, const Shape& shape, const InterpolateOptions& options,
                       const Shape& sizes) {
    // Bytes are admitted too, but a blend of them can fall on a half, and round either way.
    const bool blends = options.mode != InterpolateMode::nearest;
    t.add(
        name, blends ? floats : floats | DTypes{DType::u8}, {data(shape)},
        [=](In in) { return interpolate(in[0], options); },
        separable(sizes, [=](const Line& line, int axis, std::int64_t place) {
          const auto length = static_cast<double>(line.size());
          const auto size = static_cast<double>(sizes[axis]);
          const auto i = static_cast<double>(place);
          const double step =
              options.scale_factor.empty() ? length / size : 1 / options.scale_factor[0];
          const auto at = [&](double source) {
            return line[static_cast<std::size_t>(std::min(source, length - 1))];
          };
          if (!blends) return at(i * step);
          const double source = options.align_corners ? i * (length - 1) / (size - 1)
                                                      : std::max((i + 0.5) * step - 0.5, 0.0);
          return std::lerp(at(source), at(source + 1), source - std::floor(source));
        }));
  };
  using enum InterpolateMode;
  add("interpolate/bilinear", {batch, 2, 4, 5}, {.size = {7, 3}, .mode = bilinear}, {7, 3});
  add("interpolate/corners", {batch, 2, 4, 5},
      {.size = {3, 19}, .mode = bilinear, .align_corners = true}, {3, 19});
  add("interpolate/linear", {batch, 2, 7}, {.scale_factor = {1.5}, .mode = linear}, {10});
  add("interpolate", {batch, 2, 4, 5}, {.size = {7, 3}}, {7, 3});
  add("interpolate/doubled", {batch, 2, 3, 5}, {.scale_factor = {2}}, {6, 10});
}

}  // namespace

void add_spatial_rows(Table& table) {
  add_convolution_rows(table);
  add_transposed_convolution_rows(table);
  add_max_pool_rows(table);
  add_average_pool_rows(table);
  add_interpolate_rows(table);
}

}  // namespace weft::test
