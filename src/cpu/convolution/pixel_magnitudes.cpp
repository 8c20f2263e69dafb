// Magnitudes are compared as integers. Their bits have the same order as their values, with NaN
// above infinity, whereas a float maximum may drop a NaN.

#include "cpu/convolution/pixel_magnitudes.h"

#include <algorithm>
#include <limits>

#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/pixel_magnitudes.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

namespace pixel_magnitudes {

using D = hn::ScalableTag<float>;
using Bits = hn::RebindToSigned<D>;

HWY_INLINE hn::Vec<Bits> load_magnitudes(const float* from, int64_t count) {
  const auto values = count < lanes_of<D> ? load_partial(D(), from, count) : hn::LoadU(D(), from);
  return hn::BitCast(Bits(), hn::Abs(values));
}

HWY_INLINE hn::Vec<D> without_nan(hn::Vec<Bits> magnitudes) {
  const auto infinity = hn::BitCast(Bits(), hn::Set(D(), std::numeric_limits<float>::infinity()));
  return hn::BitCast(D(), hn::Min(magnitudes, infinity));
}

void of_channels_last(Matrix<const float> image, int64_t pixels, int64_t channels, float* to) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    auto largest = hn::Zero(Bits());
    for (int64_t channel = 0; channel < channels; channel += lanes_of<D>) {
      largest = hn::Max(largest, load_magnitudes(&image(pixel, 0) + channel, channels - channel));
    }
    to[pixel] = hn::GetLane(without_nan(hn::MaxOfLanes(Bits(), largest)));
  }
}

void of_channels_first(Matrix<const float> image, int64_t pixels, int64_t channels, float* to) {
  // A few planes are read at once, as streams that the hardware can prefetch.
  constexpr int streams = 4;
  std::fill_n(to, pixels, 0.0F);
  for (int64_t channel = 0; channel < channels; channel += streams) {
    const float* planes[streams];
    for (int i = 0; i < streams; ++i) planes[i] = &image(0, std::min(channel + i, channels - 1));
    for (int64_t pixel = 0; pixel < pixels; pixel += lanes_of<D>) {
      const int64_t count = pixels - pixel;
      auto largest = load_magnitudes(to + pixel, count);
      for (const float* plane : planes)
        largest = hn::Max(largest, load_magnitudes(plane + pixel, count));
      count < lanes_of<D> ? store_partial(without_nan(largest), D(), to + pixel, count)
                          : hn::StoreU(without_nan(largest), D(), to + pixel);
    }
  }
}

}  // namespace pixel_magnitudes
}  // namespace

void find_magnitudes_by_layout(Matrix<const float> image, int64_t pixels, int64_t channels,
                               float* to) {
  image.column_stride == 1 ? pixel_magnitudes::of_channels_last(image, pixels, channels, to)
                           : pixel_magnitudes::of_channels_first(image, pixels, channels, to);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void find_pixel_magnitudes(Matrix<const float> image, int64_t pixels, int64_t channels, float* to) {
  WEFT_DISPATCH(find_magnitudes_by_layout)(image, pixels, channels, to);
}

}  // namespace weft::cpu
#endif
