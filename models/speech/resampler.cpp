// A polyphase filter: a sinc under a Kaiser window, tabulated for each fractional position (phase)
// that an output can have between two inputs. It is flat up to 90% of the lower of the two Nyquist
// frequencies, and takes 100 dB off all above that frequency.
//
// The three constants are fitted to the impulse response of SoX's default resampler, which librosa
// also has. Speech models hear the band where the filter falls, so another shape changes words.

#include "speech/resampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include <weft/ops/creation.h>
#include <weft/threads.h>

namespace weft::models {
namespace {

/// The filter's length, in samples at the lower rate.
constexpr std::int64_t filter_span = 208;
/// As a share of the Nyquist frequency: the middle of the band in which the filter falls.
constexpr double filter_cutoff = 0.95681;
constexpr double kaiser_beta = 14.32;
/// A ratio that needs more phases for each sample at the lower rate interpolates between these.
constexpr std::int64_t most_phases = 1024;
/// Independent sums, which the compiler turns into vector instructions.
constexpr std::int64_t dot_lanes = 16;

std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

/// The modified Bessel function I0, by its power series.
double bessel_i0(double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > 1e-12 * sum; ++k) {
    term *= x * x / (4.0 * k * k);
    sum += term;
  }
  return sum;
}

float dot_taps(const float* samples, const float* filter, std::int64_t taps) {
  std::array<float, dot_lanes> sums = {};
  for (std::int64_t first = 0; first < taps; first += dot_lanes) {
    for (std::int64_t i = 0; i < dot_lanes; ++i) sums[i] += samples[first + i] * filter[first + i];
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

}  // namespace

Resampler::Resampler(std::int64_t from, std::int64_t to)
    : up_(to / std::gcd(from, to)),
      down_(from / std::gcd(from, to)),
      taps_(divide_up(filter_span * std::max(up_, down_), up_ * dot_lanes) * dot_lanes),
      phases_(std::min(up_, divide_up(most_phases * up_, std::max(up_, down_)))),
      input_(taps_ / 2 - 1) {
  const double band = filter_cutoff * static_cast<double>(std::min(up_, down_)) / double(down_);
  const double middle = static_cast<double>(taps_) / 2;
  const double reach = filter_span * filter_cutoff / band / 2;
  const double gain = band / bessel_i0(kaiser_beta);
  for (std::int64_t phase = 0; phase <= phases_; ++phase) {
    for (std::int64_t tap = 0; tap < taps_; ++tap) {
      const double distance = double(tap + 1) - middle - double(phase) / double(phases_);
      const double angle = std::numbers::pi * band * distance;
      const double inside = std::max(1 - distance * distance / (reach * reach), 0.0);
      const double sinc = angle == 0 ? 1 : std::sin(angle) / angle;
      filters_.push_back(float(gain * sinc * bessel_i0(kaiser_beta * std::sqrt(inside))));
    }
  }
}

Tensor Resampler::put(std::span<const float> samples) {
  input_.insert(input_.end(), samples.begin(), samples.end());
  received_ += std::ssize(samples);
  return emit(divide_up(std::max<std::int64_t>(received_ - taps_ / 2, 0) * up_, down_));
}

Tensor Resampler::finish() {
  input_.resize(input_.size() + taps_ / 2);
  return emit(divide_up(received_ * up_, down_));
}

Tensor Resampler::emit(std::int64_t end) {
  Tensor result = empty({end - emitted_});
  const std::span<float> outputs = result.span<float>();
  parallel_for(std::ssize(outputs), 1024, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t i = first; i < last; ++i) outputs[i] = output(emitted_ + i);
  });
  emitted_ = end;
  const std::int64_t unneeded = std::min(end * down_ / up_ - dropped_, std::ssize(input_));
  input_.erase(input_.begin(), input_.begin() + unneeded);
  dropped_ += unneeded;
  return result;
}

float Resampler::output(std::int64_t index) const {
  const float* samples = &input_[index * down_ / up_ - dropped_];
  const std::int64_t place = index * down_ % up_ * phases_;
  const float* filter = &filters_[place / up_ * taps_];
  const float value = dot_taps(samples, filter, taps_);
  if (place % up_ == 0) return value;
  const float share = static_cast<float>(place % up_) / static_cast<float>(up_);
  return std::lerp(value, dot_taps(samples, filter + taps_, taps_), share);
}

}  // namespace weft::models
