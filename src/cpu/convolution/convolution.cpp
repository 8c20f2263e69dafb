// The forward convolution and the weight's gradient, by im2col. Both are matrix products with the
// unfolded input, a matrix of [channels * taps, pixels]:
//
//   output = weight x unfolded           transposed weight = unfolded x transposed output
//
// Each task unfolds one cache-sized block of that matrix at a time, so it never exists whole.

#include "cpu/convolution/convolution.h"

#include <algorithm>
#include <optional>
#include <type_traits>

#include <weft/threads.h>

#include "cpu/convolution/channels_last.h"
#include "cpu/convolution/depthwise_planes.h"
#include "cpu/convolution/patch.h"
#include "cpu/convolution/small_planes.h"
#include "cpu/convolution/winograd.h"
#include "cpu/convolution/winograd_rows.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/thin_kernel.h"
#include "cpu/partial_sums.h"

namespace weft::cpu {
namespace {

/// Output pixels in a window: few enough that one channel's patch and sums stay in the L1 cache.
constexpr int64_t most_window_pixels = 2048;
/// Unfolding one column costs about as much as multiplying it with this many rows of the weight.
constexpr int64_t unfolding_cost = 8;
/// With no more output channels in a group than this, unfolding costs more than it saves.
constexpr int64_t most_direct_channels = 3;

/// The weight's gradient is a sum over pixels, which is split (split-K) until there are this many
/// tasks. The count is fixed so that the result does not depend on the number of threads.
constexpr int64_t weight_tasks = 64;
constexpr int64_t least_part_pixels = 1024;
constexpr int64_t weight_column_block = 128;
constexpr int64_t most_dotted_rows = 18;

Split split_channels(const Convolution& conv) {
  return Split::at_most(conv.in_channels, 1, depth_block() / conv.taps());
}

/// Treats the image of a 1x1 convolution as one long row, which divides into tasks more evenly.
Convolution without_rows_if_pointwise(Convolution conv) {
  if (conv.is_pointwise()) {
    conv.x.input = conv.x.output = conv.output_pixels();
    conv.y = {};
  }
  return conv;
}

/// Gives blocks of the unfolded input. A pointwise convolution's input is that matrix already.
template <class T>
class Unfolder {
 public:
  Unfolder(const Convolution& conv, const T* input, const Windows& windows, int64_t channels)
      : conv_(conv),
        input_(input),
        block_(channels * conv.taps() * row_stride(windows.pixels.largest()) + patch_slack) {
    if (!conv.is_pointwise()) patch_.emplace(conv, input, windows, channels);
  }

  Panels<T> panels(int64_t plane, int64_t channels, const Window& window) {
    if (patch_) {
      patch_->load(plane, channels, window);
      patch_->unfold(panel_width<T>(), block_.data());
    } else {
      pack_panels(any_matrix(first(plane, window), conv_.input_pixels()), channels,
                  window.pixels.size, block_.data());
    }
    return Panels<T>::packed(block_.data(), channels * conv_.taps());
  }

  Matrix<const T> rows(int64_t plane, int64_t channels, const Window& window) {
    if (!patch_) return {first(plane, window), conv_.input_pixels()};
    const int64_t stride = row_stride(window.pixels.size);
    patch_->load(plane, channels, window);
    patch_->unfold(stride, block_.data());
    return {block_.data(), stride};
  }

 private:
  static int64_t row_stride(int64_t pixels) {
    return scratch_stride<T>(round_up(pixels, panel_width<T>()));
  }

  const T* first(int64_t plane, const Window& window) const {
    return input_ + plane * conv_.input_pixels() + window.pixels.begin;
  }

  const Convolution& conv_;
  const T* input_;
  Scratch<T> block_;
  std::optional<Patch<T>> patch_;
};

template <class T>
void convolve_unfolded(const Convolution& conv, const T* input, const T* weight, const T* bias,
                       T* output, const Epilogue* epilogue) {
  const Split channels = split_channels(conv);
  const int64_t depth = conv.in_channels * conv.taps();
  const int64_t column_bytes = channels.largest() * conv.taps() * static_cast<int64_t>(sizeof(T));
  const int64_t limit =
      std::clamp(resident_bytes() / column_bytes, panel_width<T>(), most_window_pixels);
  Windows windows(conv, limit, panel_width<T>());
  WorkGrid grid{conv.batch * conv.groups * windows.bands,
                {conv.out_channels, strip_height / 2},
                windows.pixels};
  grid.share_among_threads(depth, unfolding_cost);
  windows.pixels = grid.columns;

  parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
    Unfolder<T> unfolder(conv, input, windows, channels.largest());
    for (int64_t position = begin; position < end; ++position) {
      const WorkGrid::Task task = grid[position];
      const Window window = windows.at(task.index % windows.bands, task.columns);
      const int64_t image = task.index / windows.bands;  // Each group counts as an image.
      const int64_t filter = image % conv.groups * conv.out_channels + task.rows.begin;
      const Matrix<T> sums = Matrix<T>{output, conv.output_pixels()}.from(
          image * conv.out_channels + task.rows.begin, window.pixels.begin);
      for (int64_t part = 0; part < channels.parts; ++part) {
        const auto [channel, count] = channels[part];
        multiply_panels<T>(
            {.rows = task.rows.size,
             .columns = window.pixels.size,
             .depth = count * conv.taps(),
             .a = Matrix<const T>{weight, depth}.from(filter, channel * conv.taps()),
             .b = unfolder.panels(image * conv.in_channels + channel, count, window),
             .c = sums,
             .addend = part == 0 ? Matrix<const T>{bias, 1, 0}.from(filter, 0) : sums.read_only()});
      }
      if (epilogue) {
        epilogue->on_block(
            {sums.data - output, task.rows.size, window.pixels.size, conv.output_pixels()});
      }
    }
  });
}

/// For depthwise convolutions, and others with few output channels in a group.
template <class T>
void convolve_directly(const Convolution& conv, const T* input, const T* weight, const T* bias,
                       T* output, const Epilogue* epilogue) {
  const int64_t depth = conv.in_channels * conv.taps();
  const int64_t resident_pixels =
      resident_bytes() / (conv.in_channels * static_cast<int64_t>(sizeof(T)));
  Windows windows(conv, std::clamp(resident_pixels, patch_slack, most_window_pixels), patch_slack);
  WorkGrid grid{conv.batch * conv.groups * windows.bands,
                {conv.out_channels, conv.out_channels},
                windows.pixels};
  grid.share_among_threads(direct_cost * depth, 0);
  windows.pixels = grid.columns;

  parallel_for(grid.tasks(), grid.grain(direct_cost * depth), [&](int64_t begin, int64_t end) {
    Patch<T> patch(conv, input, windows, conv.in_channels);
    Scratch<T> sums(windows.at(0, windows.pixels[0]).rows.size * patch.row_stride() + patch_slack);
    FinishedRuns finished(epilogue);
    for (int64_t position = begin; position < end; ++position) {
      const WorkGrid::Task task = grid[position];
      const Window window = windows.at(task.index % windows.bands, task.columns);
      const int64_t image = task.index / windows.bands;
      patch.load(image * conv.in_channels, conv.in_channels, window);
      for (int64_t channel = 0; channel < conv.out_channels; ++channel) {
        const int64_t filter = image % conv.groups * conv.out_channels + channel;
        T* plane = output + (image * conv.out_channels + channel) * conv.output_pixels();
        patch.correlate(weight + filter * depth, bias ? bias[filter] : T{0}, sums.data());
        copy_matrix(any_matrix(sums.data(), patch.row_stride()), window.rows.size,
                    window.columns.size, plane + window.pixels.begin, conv.x.output);
        finished.add(plane - output + window.pixels.begin, window.pixels.size);
      }
    }
    finished.flush();
  });
}

/// Adds one window's term of the weight's gradient: `sums` [rows, channels] += `unfolded` [rows,
/// pixels] x transposed `output` [channels, pixels].
template <class T>
void add_weight_block(Matrix<const T> unfolded, int64_t rows, Matrix<const T> output,
                      int64_t channels, int64_t pixels, Matrix<T> sums, T* workspace) {
  if (channels <= most_direct_channels && pixels >= least_dot_depth) {
    add_thin_product(channels, rows, pixels, output,
                     any_matrix(unfolded.data, 1, unfolded.row_stride), sums.transposed());
    return;
  }
  // With few rows, transposing the output would take longer than multiplying it.
  if (rows <= most_dotted_rows && pixels >= least_dot_depth) {
    add_thin_product(rows, channels, pixels, unfolded,
                     any_matrix(output.data, 1, output.row_stride), sums);
    return;
  }
  for (int64_t channel = 0; channel < channels; channel += weight_column_block) {
    const int64_t columns = std::min(weight_column_block, channels - channel);
    pack_panels(any_matrix(&output(channel, 0), 1, output.row_stride), pixels, columns, workspace);
    multiply_panels<T>({.rows = rows,
                        .columns = columns,
                        .depth = pixels,
                        .a = unfolded,
                        .b = Panels<T>::packed(workspace, pixels),
                        .c = sums.from(0, channel),
                        .addend = sums.from(0, channel).read_only()});
  }
}

template <class T>
void convolve_unfolded_for_weight(const Convolution& conv, const T* input, const T* output,
                                  T* weight) {
  const Split channels = Split::at_most(conv.in_channels, 1, depth_block() / 2 / conv.taps());
  const Windows windows(conv, depth_block(), panel_width<T>());
  const int64_t depth = conv.in_channels * conv.taps();
  const int64_t group_size = depth * conv.out_channels;
  const int64_t block_size = channels.largest() * conv.taps() * conv.out_channels;
  const int64_t blocks = conv.groups * channels.parts;
  const int64_t all_windows = conv.batch * windows.bands * windows.pixels.parts;
  const int64_t all_pixels = conv.batch * conv.output_pixels();
  const int64_t wanted = std::min(weight_tasks / blocks, all_pixels / least_part_pixels);
  const Split parts{all_windows, 1, std::clamp<int64_t>(wanted, 1, all_windows)};

  // [part, group, in channel, tap, out channel]
  Scratch<T> partial(parts.parts * conv.groups * group_size);
  const double task_work = static_cast<double>(ceil_div(all_pixels, parts.parts)) *
                           static_cast<double>(block_size + unfolding_cost);
  parallel_for(parts.parts * blocks, grain_for_work(task_work), [&](int64_t begin, int64_t end) {
    Unfolder<T> unfolder(conv, input, windows, channels.largest());
    Scratch<T> workspace(windows.pixels.largest() * weight_column_block);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t group = task % blocks / channels.parts;
      const auto [channel, count] = channels[task % channels.parts];
      const Span part = parts[task / blocks];
      const Matrix<T> sums = Matrix<T>{partial.data(), conv.out_channels}.from(
          task / channels.parts * depth + channel * conv.taps(), 0);
      std::fill_n(sums.data, count * conv.taps() * conv.out_channels, T{0});
      for (int64_t index = part.begin; index < part.end(); ++index) {
        const int64_t band = index / windows.pixels.parts;
        const int64_t image = band / windows.bands * conv.groups + group;
        const Window window =
            windows.at(band % windows.bands, windows.pixels[index % windows.pixels.parts]);
        add_weight_block(unfolder.rows(image * conv.in_channels + channel, count, window),
                         count * conv.taps(),
                         Matrix<const T>{output, conv.output_pixels()}.from(
                             image * conv.out_channels, window.pixels.begin),
                         conv.out_channels, window.pixels.size, sums, workspace.data());
      }
    }
  });

  add_partial_sums(partial.data(), parts.parts, conv.groups * group_size);
  const double block_work = static_cast<double>(unfolding_cost * block_size);
  parallel_for(blocks, grain_for_work(block_work), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t first = block / channels.parts * group_size;
      const auto [channel, count] = channels[block % channels.parts];
      const int64_t row = channel * conv.taps();
      copy_matrix(any_matrix(partial.data() + first, 1, conv.out_channels).from(0, row),
                  conv.out_channels, count * conv.taps(), weight + first + row, depth);
    }
  });
}

}  // namespace

template <class T>
void convolve(const Convolution& conv, const T* input, const T* weight, const T* bias, T* output,
              const Epilogue* epilogue) {
  if constexpr (std::is_same_v<T, float>) {
    if (winograd_convolve(conv, input, weight, bias, output)) return;
    if (winograd_convolve_rows(conv, input, weight, bias, output)) return;
    if (convolve_small_depthwise(conv, input, weight, bias, output)) return;
    if (conv.out_channels <= most_direct_channels &&
        convolve_depthwise_planes(conv, input, weight, bias, output, epilogue)) {
      return;
    }
  }
  if (has_small_planes(conv)) {
    convolve_small(conv, input, weight, bias, output);
  } else if (conv.out_channels <= most_direct_channels && !conv.is_pointwise()) {
    convolve_directly(conv, input, weight, bias, output, epilogue);
  } else {
    convolve_unfolded(without_rows_if_pointwise(conv), input, weight, bias, output, epilogue);
  }
}

template <class T>
void convolve_for_weight(const Convolution& conv, const T* input, const T* output, T* weight) {
  if constexpr (std::is_same_v<T, float>) {
    if (winograd_convolve_for_weight(conv, input, output, weight)) return;
  }
  if (has_small_planes(conv)) {
    convolve_small_for_weight(conv, input, output, weight);
  } else {
    convolve_unfolded_for_weight(without_rows_if_pointwise(conv), input, output, weight);
  }
}

template void convolve(const Convolution&, const float*, const float*, const float*, float*,
                       const Epilogue*);
template void convolve(const Convolution&, const double*, const double*, const double*, double*,
                       const Epilogue*);
template void convolve_for_weight(const Convolution&, const float*, const float*, float*);
template void convolve_for_weight(const Convolution&, const double*, const double*, double*);

}  // namespace weft::cpu
