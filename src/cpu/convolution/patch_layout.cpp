#include <algorithm>
#include <numeric>

#include "cpu/convolution/patch.h"

namespace weft::cpu {

Windows::Windows(const Convolution& conv, int64_t limit, int64_t unit)
    : width(conv.x.output),
      whole_rows(conv.y.output > 1 && width <= limit),
      bands(whole_rows ? 1 : conv.y.output),
      pixels(whole_rows ? Split::at_most(conv.output_pixels(), width, limit)
                        : Split::at_most(width, unit, limit)) {}

Window Windows::at(int64_t band, Span part) const {
  if (whole_rows) return {{part.begin / width, part.size / width}, {0, width}, part};
  return {{band, 1}, part, {band * width + part.begin, part.size}};
}

PatchAxis::PatchAxis(const ConvAxis& conv_axis, int64_t outputs) : axis(conv_axis) {
  const int64_t divisor = std::gcd(axis.stride, axis.dilation);
  shift = axis.dilation / divisor;
  // Taps that are further apart than the window is long would share nothing but a gap.
  const int64_t count =
      shift > outputs ? axis.kernel : std::min(axis.kernel, axis.stride / divisor);
  length = outputs + (axis.kernel - 1) / count * shift;
  runs.resize(static_cast<size_t>(count));
  move_to(0);
}

void PatchAxis::move_to(int64_t output) {
  int64_t start = output * axis.stride - axis.padding;
  for (Run& run : runs) {
    const auto slots_before = [&](int64_t position) {
      return position <= start ? 0 : std::min(length, (position - start - 1) / axis.stride + 1);
    };
    run.begin = slots_before(0);
    run.end = slots_before(axis.input);
    run.first = run.begin < run.end ? start + run.begin * axis.stride : 0;
    start += axis.dilation;
  }
}

PatchLayout::PatchLayout(const Convolution& conv, const Windows& windows, int64_t channels)
    : y(conv.y, windows.at(0, windows.pixels[0]).rows.size),
      x(conv.x, windows.at(0, windows.pixels[0]).columns.size) {
  const auto y_runs = static_cast<int64_t>(y.runs.size());
  const auto x_runs = static_cast<int64_t>(x.runs.size());
  const auto taps = static_cast<size_t>(conv.taps());
  offsets.reserve(static_cast<size_t>(channels) * taps);
  for (int64_t i = 0; i < conv.y.kernel; ++i) {
    for (int64_t j = 0; j < conv.x.kernel; ++j) {
      const int64_t run = i % y_runs * x_runs + j % x_runs;
      offsets.push_back((run * y.length + i / y_runs * y.shift) * x.length + j / x_runs * x.shift);
    }
  }
  while (offsets.size() < static_cast<size_t>(channels) * taps) {
    offsets.push_back(offsets[offsets.size() - taps] + channel_size());
  }
}

}  // namespace weft::cpu
