#include "cpu/convolution/winograd_outliers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include <weft/threads.h>

#include "cpu/convolution/pixel_magnitudes.h"
#include "cpu/convolution/winograd_direct.h"
#include "cpu/convolution/winograd_tiles.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// A tile's largest pixel over the sum of a window's nine. In even data that is about 1/6.
constexpr float most_pixel_ratio = 4;
/// A filter's largest tap over its smallest. No filter of a trained ResNet-50 reaches this.
constexpr float most_tap_ratio = 8;
/// In the weight's gradient, a tile's largest product of two pixels over its sum of such products.
constexpr double most_term_ratio = 16;
/// Up to this magnitude of both operands, no sum in the Winograd domain overflows.
constexpr float largest_safe_magnitude = 0x1p40F;

/// In multiply-adds: looking at one element of a tensor, and judging one tile.
constexpr double scan_cost = 4;
constexpr double judging_cost = 2000;
constexpr int64_t scanned_pixels = 1024;

template <int64_t Side>
struct PixelSquare {
  float at[Side][Side] = {};
  float largest = 0;
};

/// The magnitude of each pixel of a batch of images.
class PixelMagnitudes {
 public:
  PixelMagnitudes(const Convolution& conv, const float* images, int64_t channels, int64_t height,
                  int64_t width)
      : height_(height), width_(width), values_(conv.batch * height * width) {
    const int64_t pixels = height * width;
    const Split blocks = Split::at_most(pixels, 1, scanned_pixels);
    const double work = scan_cost * static_cast<double>(blocks.largest() * channels);
    parallel_for(conv.batch * blocks.parts, grain_for_work(work), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t image = task / blocks.parts;
        const Span block = blocks[task % blocks.parts];
        find_pixel_magnitudes(
            image_by_pixel(conv, images, image, pixels, channels).from(block.begin, 0), block.size,
            channels, &values_[image * pixels + block.begin]);
      }
    });
  }

  /// Pixels outside the image are zero.
  template <int64_t Side>
  PixelSquare<Side> square(int64_t image, int64_t top, int64_t left) const {
    PixelSquare<Side> result;
    for (int64_t i = std::max<int64_t>(-top, 0); i < std::min(Side, height_ - top); ++i) {
      const int64_t first = (image * height_ + top + i) * width_ + left;
      float largest = 0;
      for (int64_t j = 0; j < Side; ++j) {
        result.at[i][j] = left + j >= 0 && left + j < width_ ? values_[first + j] : 0;
        largest = std::max(largest, result.at[i][j]);
      }
      result.largest = std::max(result.largest, largest);
    }
    return result;
  }

 private:
  int64_t height_;
  int64_t width_;
  Scratch<float> values_;
};

/// Calls `judge(tile, its first output pixel, its inputs)` for each tile, on all threads.
template <class Judge>
void judge_tiles(const Convolution& conv, const float* input, const Judge& judge) {
  const PixelMagnitudes inputs(conv, input, conv.in_channels, conv.y.input, conv.x.input);
  parallel_for(count_tiles(conv), grain_for_work(judging_cost), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end;) {
      TileStrip place = find_strip(conv, tile, end);
      for (; place.tiles > 0; --place.tiles, ++tile, place.column += tile_side) {
        judge(tile, place,
              inputs.square<point_side>(place.image, place.row - conv.y.padding,
                                        place.column - conv.x.padding));
      }
    }
  });
}

bool is_uneven(const float* filter, int64_t channels) {
  // The taps of four channels fill whole vectors.
  constexpr int64_t run = 4 * filter_taps;
  const int64_t size = channels * filter_taps;
  std::array<float, run> sums = {};
  int64_t done = 0;
  for (; done + run <= size; done += run) {
    for (int64_t i = 0; i < run; ++i) sums[i] += std::abs(filter[done + i]);
  }
  std::array<float, filter_taps> taps = {};
  for (int64_t i = 0; i < run; ++i)
    taps[i % filter_taps] += done + i < size ? sums[i] + std::abs(filter[done + i]) : sums[i];
  const float limit = std::min(most_tap_ratio * std::ranges::min(taps), largest_safe_magnitude);
  return !std::ranges::all_of(taps, [&](float tap) { return tap <= limit; });  // True for NaN too.
}

/// Sets of a tile's outputs, with a bit for each as list_tile_pixels() takes them.
struct TileVerdict {
  uint16_t direct;
  uint16_t zero;
};

/// `rows` and `columns` count the tile's outputs that are inside the image.
TileVerdict judge_windows(const PixelSquare<point_side>& inputs, int64_t rows, int64_t columns) {
  if (inputs.largest == 0) return {};
  float sums[tile_side][tile_side] = {};
  float total = 0;
  for (int64_t i = 0; i < tile_side; ++i) {
    float band[point_side];
    for (int64_t j = 0; j < point_side; ++j)
      band[j] = inputs.at[i][j] + inputs.at[i + 1][j] + inputs.at[i + 2][j];
    for (int64_t j = 0; j < tile_side; ++j) sums[i][j] = band[j] + band[j + 1] + band[j + 2];
    // The four windows at the corners cover the tile once.
    if (i % filter_side == 0) total += sums[i][0] + sums[i][filter_side];
  }
  // The other pixels together count as a window too, since all real ones may hold the outlier.
  float least = total - inputs.largest;
  uint16_t zero = 0;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      if (sums[i][j] == 0) {
        zero |= 1 << (i * tile_side + j);
      } else {
        least = std::min(least, sums[i][j]);
      }
    }
  }
  // Windows that hold an outlier are computed directly too, since it may meet a zero in a filter.
  const bool is_even =
      inputs.largest <= largest_safe_magnitude && inputs.largest <= most_pixel_ratio * least;
  return {static_cast<uint16_t>(is_even ? 0 : whole_tile ^ zero), zero};
}

/// A lower bound of what a tile adds to the sum of the terms' magnitudes, at any tap. It takes the
/// least of the tile's four quarters, so that an outlier does not raise the bound that judges it.
float least_terms(const PixelSquare<point_side>& inputs, const PixelSquare<tile_side>& gradients) {
  float least = std::numeric_limits<float>::max();
  for (const int64_t i : {0, 2}) {
    for (const int64_t j : {0, 2}) {
      for (int64_t y = i; y < i + filter_side; ++y) {
        for (int64_t x = j; x < j + filter_side; ++x) {
          least = std::min(least, gradients.at[i][j] * inputs.at[y][x] +
                                      gradients.at[i][j + 1] * inputs.at[y][x + 1] +
                                      gradients.at[i + 1][j] * inputs.at[y + 1][x] +
                                      gradients.at[i + 1][j + 1] * inputs.at[y + 1][x + 1]);
        }
      }
    }
  }
  return least;
}

std::vector<int64_t> all_indices(int64_t count) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

void mark_uneven_filters(const Convolution& conv, const float* weight, float* marks) {
  const int64_t depth = conv.in_channels * filter_taps;
  const int64_t grain = grain_for_work(scan_cost * static_cast<double>(depth));
  parallel_for(conv.out_channels, grain, [&](int64_t begin, int64_t end) {
    for (int64_t filter = begin; filter < end; ++filter)
      marks[filter] = is_uneven(weight + filter * depth, conv.in_channels) ? 1 : 0;
  });
}

OutlierOutputs::OutlierOutputs(const Convolution& conv, const float* input,
                               const float* filter_marks)
    : conv_(conv), input_(input) {
  for (int64_t filter = 0; filter < conv.out_channels; ++filter) {
    if (filter_marks[filter] != 0) filters_.push_back(filter);
  }
  const int64_t tiles = count_tiles(conv);
  const Scratch<TileVerdict> verdicts(tiles);
  judge_tiles(conv, input, [&](int64_t tile, const TileStrip& place, const auto& inputs) {
    verdicts[tile] = judge_windows(inputs, std::min(tile_side, conv.y.output - place.row),
                                   std::min(tile_side, conv.x.output - place.column));
  });
  for (int64_t tile = 0; tile < tiles; ++tile) {
    if (verdicts[tile].direct) list_tile_pixels(conv, tile, verdicts[tile].direct, pixels_);
    if (verdicts[tile].zero) list_tile_pixels(conv, tile, verdicts[tile].zero, zero_windows_);
  }
}

bool OutlierOutputs::are_most() const {
  const int64_t pixels = conv_.batch * conv_.output_pixels();
  return std::ssize(pixels_) * conv_.out_channels + std::ssize(filters_) * pixels >
         pixels * conv_.out_channels / 2;
}

void OutlierOutputs::overwrite(const float* weight, const float* bias, float* output) const {
  if (!zero_windows_.empty()) write_bias_at(conv_, zero_windows_, bias, output);
  if (!pixels_.empty()) {
    convolve_at(conv_, pixels_, all_indices(conv_.out_channels), input_, weight, bias, output);
  }
  // These come last, since a filter that is not finite gives NaN for a window of zeros.
  if (!filters_.empty()) {
    convolve_at(conv_, all_indices(conv_.batch * conv_.output_pixels()), filters_, input_, weight,
                bias, output);
  }
}

// Each element of the weight's gradient is a sum over all tiles. So a tile's error has to be small
// beside its own terms plus those of the average tile, which spares tiles at the edge of the image
// or of a zero background. Over all tiles, that allows twice `most_term_ratio`.
std::vector<int64_t> find_outlier_tiles(const Convolution& conv, const float* input,
                                        const float* output) {
  struct Terms {
    float largest;
    float least_sum;
  };
  const int64_t tiles = count_tiles(conv);
  const Scratch<Terms> terms(tiles);
  const PixelMagnitudes outputs(conv, output, conv.out_channels, conv.y.output, conv.x.output);
  judge_tiles(conv, input, [&](int64_t tile, const TileStrip& place, const auto& inputs) {
    const auto gradients = outputs.square<tile_side>(place.image, place.row, place.column);
    terms[tile] = std::max(inputs.largest, gradients.largest) <= largest_safe_magnitude
                      ? Terms{inputs.largest * gradients.largest, least_terms(inputs, gradients)}
                      : Terms{std::numeric_limits<float>::infinity(), 0};
  });

  double average = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) average += terms[tile].least_sum;
  average /= static_cast<double>(tiles);
  std::vector<int64_t> outliers;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    if (terms[tile].largest > most_term_ratio * (terms[tile].least_sum + average))
      outliers.push_back(tile);
  }
  return outliers;
}

}  // namespace weft::cpu
