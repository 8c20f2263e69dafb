// Along an axis with stride s, the inputs i, i + s, i + 2s, ... are all read through the same few
// taps. The adjoint for such a phase is an ordinary convolution of the output, with stride 1 and
// those taps in reverse. So it multiplies no inserted zeros, and takes every fast forward path.

#include <algorithm>
#include <numeric>
#include <vector>

#include <weft/threads.h>

#include "cpu/convolution.h"
#include "cpu/scratch.h"
#include "cpu/work_grid.h"

namespace weft::cpu {
namespace {

/// Moving one element by itself takes as long as so many multiply-adds.
constexpr double scalar_cost = 16;

struct Phase {
  int64_t first_input = 0;
  int64_t last_tap = 0;
  int64_t tap_step = 1;
  ConvAxis axis = {};  ///< From the output to this phase of the input.
};

/// The phases that some tap reaches.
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
  return phases;
}

bool covers(const std::vector<Phase>& phases, const ConvAxis& axis) {
  return static_cast<int64_t>(phases.size()) == std::min(axis.stride, axis.input);
}

/// Writes the phase's weight, [groups, in channels, out channels, its taps].
template <class T>
void gather_weight(const Convolution& conv, const Phase& y, const Phase& x, const T* weight,
                   T* gathered) {
  std::vector<int64_t> sources;
  for (int64_t i = y.last_tap; i >= 0; i -= y.tap_step) {
    for (int64_t j = x.last_tap; j >= 0; j -= x.tap_step) sources.push_back(i * conv.x.kernel + j);
  }
  const int64_t taps = y.axis.kernel * x.axis.kernel;
  // A few channels at a time read whole cache lines, and write to few enough places.
  const Split channels = Split::at_most(conv.in_channels, 1, 8);
  const int64_t grain =
      grain_for(scalar_cost * static_cast<double>(channels.largest() * conv.out_channels * taps));
  parallel_for(conv.groups * channels.parts, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task / channels.parts * conv.in_channels * conv.out_channels;
      const Span block = channels[task % channels.parts];
      for (int64_t out = 0; out < conv.out_channels; ++out) {
        for (int64_t in = block.begin; in < block.end(); ++in) {
          const T* from = weight + (first + out * conv.in_channels + in) * conv.taps();
          T* to = gathered + (first + in * conv.out_channels + out) * taps;
          for (const int64_t source : sources) *to++ = from[source];
        }
      }
    }
  });
}

template <class T>
void scatter_phase(const Convolution& conv, const Phase& y, const Phase& x, const T* phase,
                   T* input) {
  const int64_t height = y.axis.output;
  const int64_t width = x.axis.output;
  const int64_t stride = conv.x.stride;
  const int64_t rows = conv.batch * conv.groups * conv.in_channels * height;
  const int64_t grain = grain_for(scalar_cost * static_cast<double>(width));
  parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t line = row / height * conv.y.input + row % height * conv.y.stride;
      T* to = input + (line + y.first_input) * conv.x.input + x.first_input;
      for (int64_t j = 0; j < width; ++j) to[j * stride] = phase[row * width + j];
    }
  });
}

template <class T>
void fill_with_bias(const Convolution& conv, const T* bias, T* input) {
  const int64_t channels = conv.groups * conv.in_channels;
  const int64_t pixels = conv.input_pixels();
  const int64_t grain = grain_for(static_cast<double>(pixels));
  parallel_for(conv.batch * channels, grain, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill_n(input + plane * pixels, pixels, bias ? bias[plane % channels] : T{0});
    }
  });
}

}  // namespace

template <class T>
void convolve_transposed(const Convolution& conv, const T* output, const T* weight, const T* bias,
                         T* input) {
  const std::vector<Phase> y_phases = find_phases(conv.y);
  const std::vector<Phase> x_phases = find_phases(conv.x);
  if (!covers(y_phases, conv.y) || !covers(x_phases, conv.x)) fill_with_bias(conv, bias, input);

  for (const Phase& y : y_phases) {
    for (const Phase& x : x_phases) {
      const Convolution adjoint{conv.batch,       conv.groups, conv.out_channels,
                                conv.in_channels, y.axis,      x.axis};
      Scratch<T> gathered(conv.groups * conv.in_channels * conv.out_channels * adjoint.taps());
      gather_weight(conv, y, x, weight, gathered.data());
      if (adjoint.output_pixels() == conv.input_pixels()) {
        convolve<T>(adjoint, output, gathered.data(), bias, input);
      } else {
        Scratch<T> phase(conv.batch * conv.groups * conv.in_channels * adjoint.output_pixels());
        convolve<T>(adjoint, output, gathered.data(), bias, phase.data());
        scatter_phase<T>(conv, y, x, phase.data(), input);
      }
    }
  }
}

template void convolve_transposed(const Convolution&, const float*, const float*, const float*,
                                  float*);
template void convolve_transposed(const Convolution&, const double*, const double*, const double*,
                                  double*);

}  // namespace weft::cpu
