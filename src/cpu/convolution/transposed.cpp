// Transposed convolution by sub-pixel decomposition. Along an axis with stride s, the inputs i, i +
// s, i + 2s, ... form a phase, and are all read through the same few taps. Each phase is computed
// as an ordinary convolution of the output, with stride 1 and those taps reversed, and the phases
// are then interleaved. So no inserted zeros are multiplied, and all fast forward paths apply.
// Phases with equally many taps read the same windows, and are the channels of one convolution.
//
// With a long stride and few channels the phases would be many and thin, as in an inverse STFT.
// There one product gives each pixel's share of every tap, and the shares are added up (col2im).

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <weft/threads.h>

#include "cpu/convolution/convolution.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

struct Phase {
  int64_t first_input = 0;
  int64_t last_tap = 0;
  int64_t tap_step = 1;
  ConvAxis axis = {};  ///< From the output to this phase of the input.
  std::size_t bundle = 0;
  int64_t member = 0;  ///< Its place in the bundle.
};

/// Phases of one axis that have equally many taps.
struct Bundle {
  /// Where a phase starts among the windows.
  int64_t shift_of(const Phase& phase) const { return axis.padding - phase.axis.padding; }

  ConvAxis axis;  ///< It has the windows of all of them.
  std::vector<Phase> phases = {};
};

std::vector<Bundle> bundle(std::vector<Phase>& phases) {
  std::vector<Bundle> bundles;
  for (Phase& phase : phases) {
    // Phases that start far apart, as with a dilation, would compute many windows in vain.
    const auto found = std::ranges::find_if(bundles, [&](const Bundle& other) {
      return other.axis.kernel == phase.axis.kernel &&
             8 * std::abs(other.phases[0].axis.padding - phase.axis.padding) <= phase.axis.output;
    });
    phase.bundle = found - bundles.begin();
    Bundle& own = found == bundles.end() ? bundles.emplace_back(Bundle{phase.axis}) : *found;
    phase.member = std::ssize(own.phases);
    own.phases.push_back(phase);
    own.axis.padding = std::max(own.axis.padding, phase.axis.padding);
  }
  for (Bundle& each : bundles) {
    for (const Phase& phase : each.phases) {
      each.axis.output = std::max(each.axis.output, each.shift_of(phase) + phase.axis.output);
    }
  }
  return bundles;
}

/// The phases that some tap reaches, in order.
std::vector<Phase> find_phases(const ConvAxis& axis) {
  const int64_t divisor = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / divisor;
  std::vector<Phase> phases;
  for (int64_t tap = std::max<int64_t>(0, axis.kernel - tap_step); tap < axis.kernel; ++tap) {
    const int64_t reach = tap * axis.dilation - axis.padding;
    const int64_t first = (reach % axis.stride + axis.stride) % axis.stride;
    if (first >= axis.input) continue;
    phases.push_back({first,
                      tap,
                      tap_step,
                      {.input = axis.output,
                       .output = (axis.input - first - 1) / axis.stride + 1,
                       .kernel = tap / tap_step + 1,
                       .stride = 1,
                       .padding = (reach - first) / axis.stride,
                       .dilation = axis.dilation / divisor}});
  }
  std::sort(phases.begin(), phases.end(),
            [](const Phase& a, const Phase& b) { return a.first_input < b.first_input; });
  return phases;
}

bool covers_all_inputs(const std::vector<Phase>& phases, const ConvAxis& axis) {
  return static_cast<int64_t>(phases.size()) == std::min(axis.stride, axis.input);
}

/// Writes the weight of two bundles, [groups, in channels, their phases, out channels, their taps].
template <class T>
void gather_weight(const Convolution& conv, const Bundle& down, const Bundle& across,
                   const T* weight, T* gathered) {
  struct Move {
    int64_t from;
    int64_t to;
  };
  const int64_t taps = down.axis.kernel * across.axis.kernel;
  std::vector<Move> moves;
  int64_t filter = 0;  // The elements for one input channel.
  for (const Phase& y : down.phases) {
    for (const Phase& x : across.phases) {
      for (int64_t i = y.last_tap, to = filter; i >= 0; i -= y.tap_step) {
        for (int64_t j = x.last_tap; j >= 0; j -= x.tap_step) {
          moves.push_back({i * conv.x.kernel + j, to++});
        }
      }
      filter += conv.out_channels * taps;
    }
  }
  // Blocks of input channels read whole cache lines, and keep the number of write streams small.
  const Split channels = Split::at_most(conv.in_channels, 1, ceil_div(32, std::ssize(moves)));
  const int64_t grain =
      grain_for_work(scalar_cost * static_cast<double>(channels.largest() * filter));
  parallel_for(conv.groups * channels.parts, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / channels.parts * conv.in_channels;
      const Span block = channels[task % channels.parts];
      for (int64_t out = 0; out < conv.out_channels; ++out) {
        for (int64_t in = block.begin; in < block.end(); ++in) {
          const T* from =
              weight + (first * conv.out_channels + out * conv.in_channels + in) * conv.taps();
          T* to = gathered + (first + in) * filter + out * taps;
          // The hardware prefetcher does not follow a stride of whole pages.
          __builtin_prefetch(from + 8 * conv.in_channels * conv.taps());
          for (const Move& move : moves) to[move.to] = from[move.from];
        }
      }
    }
  });
}

/// Interleaves the two phases of stride 2, the usual case, in a loop that the compiler vectorizes.
template <class T>
void interleave_pair(const T* even, const T* odd, int64_t count, T* to) {
  for (int64_t j = 0; j < count / 2; ++j) {
    to[2 * j] = even[j];
    to[2 * j + 1] = odd[j];
  }
  if (count % 2 == 1) to[count - 1] = even[count / 2];
}

/// Writes the rows of the bundle `down`, from its results with each bundle `across`.
template <class T>
void interleave_phases(const Convolution& conv, const Bundle& down,
                       const std::vector<Bundle>& across, const std::vector<Phase>& x_phases,
                       const std::vector<Scratch<T>>& results, T* input) {
  const int64_t height = down.axis.output;
  const int64_t stride = conv.x.stride;
  const int64_t planes = conv.batch * conv.groups * conv.in_channels;
  const int64_t grain = grain_for_work(scalar_cost * static_cast<double>(height * conv.x.input));
  const int64_t members = std::ssize(down.phases);
  parallel_for(planes * members, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t plane = task / members;
      const Phase& y = down.phases[task % members];
      for (int64_t i = 0; i < y.axis.output; ++i) {
        T* to = input + (plane * conv.y.input + y.first_input + i * conv.y.stride) * conv.x.input;
        const auto row_of = [&](size_t phase) {
          const Phase& x = x_phases[phase];
          const Bundle& own = across[x.bundle];
          const int64_t channel = task * std::ssize(own.phases) + x.member;
          return results[x.bundle].data() +
                 (channel * height + down.shift_of(y) + i) * own.axis.output + own.shift_of(x);
        };
        if (stride == 2 && x_phases.size() == 2) {
          interleave_pair(row_of(0), row_of(1), conv.x.input, to);
          continue;
        }
        for (size_t phase = 0; phase < x_phases.size(); ++phase) {
          const Phase& x = x_phases[phase];
          const T* from = row_of(phase);
          for (int64_t j = 0; j < x.axis.output; ++j) to[x.first_input + j * stride] = from[j];
        }
      }
    }
  });
}

template <class T>
void fill_with_bias(const Convolution& conv, const T* bias, T* input) {
  const int64_t channels = conv.groups * conv.in_channels;
  const int64_t pixels = conv.input_pixels();
  const int64_t grain = grain_for_work(static_cast<double>(pixels));
  parallel_for(conv.batch * channels, grain, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill_n(input + plane * pixels, pixels, bias ? bias[plane % channels] : T{0});
    }
  });
}

bool has_thin_phases(const Convolution& conv) {
  return conv.groups == 1 && conv.x.stride >= 4 && conv.in_channels <= 16;
}

/// Adds one output pixel's `shares`, one for each tap, to a plane of the input.
template <class T>
void add_shares(const Convolution& conv, int64_t pixel, const T* shares, T* plane) {
  const int64_t row = pixel / conv.x.output;
  const int64_t column = pixel % conv.x.output;
  const Span down = conv.y.taps_inside(row);
  const Span across = conv.x.taps_inside(column);
  for (int64_t i = down.begin; i < down.end() && across.size > 0; ++i) {
    T* to = plane + conv.y.position(row, i) * conv.x.input + conv.x.position(column, across.begin);
    const T* from = shares + i * conv.x.kernel + across.begin;
    for (int64_t j = 0; j < across.size; ++j) to[j * conv.x.dilation] += from[j];
  }
}

template <class T>
void convolve_by_overlapping(const Convolution& conv, const T* output, const T* weight,
                             const T* bias, T* input) {
  constexpr int64_t most_shares = 1 << 18;
  const int64_t width = conv.in_channels * conv.taps();
  const Split pixels = Split::at_most(conv.output_pixels(), 1, most_shares / width);
  const int64_t grain =
      grain_for_work(scalar_cost * static_cast<double>(pixels.largest() * conv.taps()));
  fill_with_bias(conv, bias, input);
  const Scratch<T> shares(pixels.largest() * width);
  for (int64_t task = 0; task < conv.batch * pixels.parts; ++task) {
    const int64_t image = task / pixels.parts;
    const Span part = pixels[task % pixels.parts];
    const T* first = output + image * conv.out_channels * conv.output_pixels() + part.begin;
    gemm({.rows = part.size,
          .columns = width,
          .depth = conv.out_channels,
          .a = {any_matrix(first, 1, conv.output_pixels())},
          .b = {any_matrix(weight, width)},
          .c = shares.data(),
          .c_dtype = dtype_of<T>});
    parallel_for(conv.in_channels, grain, [&](int64_t begin, int64_t end) {
      for (int64_t channel = begin; channel < end; ++channel) {
        T* plane = input + (image * conv.in_channels + channel) * conv.input_pixels();
        for (int64_t i = 0; i < part.size; ++i) {
          add_shares(conv, part.begin + i, &shares[i * width + channel * conv.taps()], plane);
        }
      }
    });
  }
}

}  // namespace

template <class T>
void convolve_transposed(const Convolution& conv, const T* output, const T* weight, const T* bias,
                         T* input) {
  if (has_thin_phases(conv)) return convolve_by_overlapping(conv, output, weight, bias, input);
  std::vector<Phase> y_phases = find_phases(conv.y);
  std::vector<Phase> x_phases = find_phases(conv.x);
  if (!covers_all_inputs(y_phases, conv.y) || !covers_all_inputs(x_phases, conv.x))
    fill_with_bias(conv, bias, input);

  const std::vector<Bundle> across = bundle(x_phases);
  for (const Bundle& y : bundle(y_phases)) {
    std::vector<Scratch<T>> results;
    for (const Bundle& x : across) {
      const int64_t members = std::ssize(y.phases) * std::ssize(x.phases);
      const int64_t channels = conv.groups * conv.in_channels * members;
      const Convolution adjoint{
          conv.batch, conv.groups, conv.out_channels, conv.in_channels * members, y.axis, x.axis};
      Scratch<T> gathered(channels * conv.out_channels * adjoint.taps());
      gather_weight(conv, y, x, weight, gathered.data());
      if (members == 1 && adjoint.output_pixels() == conv.input_pixels()) {
        return convolve<T>(adjoint, output, gathered.data(), bias, input);
      }
      std::vector<T> biases(bias ? channels : 0);
      for (int64_t i = 0; i < std::ssize(biases); ++i) biases[i] = bias[i / members];
      results.emplace_back(conv.batch * channels * adjoint.output_pixels());
      convolve<T>(adjoint, output, gathered.data(), bias ? biases.data() : nullptr,
                  results.back().data());
    }
    interleave_phases(conv, y, across, x_phases, results, input);
  }
}

template void convolve_transposed(const Convolution&, const float*, const float*, const float*,
                                  float*);
template void convolve_transposed(const Convolution&, const double*, const double*, const double*,
                                  double*);

}  // namespace weft::cpu
