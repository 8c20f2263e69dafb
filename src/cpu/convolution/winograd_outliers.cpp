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
constexpr double judging_cost = 1000;
constexpr int64_t scanned_pixels = 1024;
/// Whole vectors, with room for `LeastTerms` to read one column beyond the longest strip.
constexpr int64_t judged_columns = strip_pixels + 2;

/// The magnitudes of the pixels under a strip of tiles, of which each covers `Side` x `Side`. The
/// loops over a strip's columns are vectorized, which those within one tile are too short for.
template <int64_t Side>
struct PixelStrip {
  /// Of the tile that starts at the column `left`.
  float largest(int64_t left) const {
    float result = column_maxima[left];
    for (int64_t j = 1; j < Side; ++j) result = std::max(result, column_maxima[left + j]);
    return result;
  }

  float at[Side][judged_columns];
  float column_maxima[judged_columns];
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

  /// Pixels outside the image are zero, as are those beyond the last tile.
  template <int64_t Side>
  PixelStrip<Side> strip(int64_t image, int64_t top, int64_t left, int64_t tiles) const {
    const int64_t columns = (tiles - 1) * tile_side + Side;
    const int64_t begin = std::max<int64_t>(-left, 0);
    const int64_t end = std::min(columns, width_ - left);
    PixelStrip<Side> result;
    for (int64_t i = 0; i < Side; ++i) {
      std::ranges::fill(result.at[i], 0.0F);
      if (top + i < 0 || top + i >= height_ || begin >= end) continue;
      const int64_t first = (image * height_ + top + i) * width_ + left + begin;
      std::copy_n(&values_[first], end - begin, &result.at[i][begin]);
    }
    for (int64_t x = 0; x < judged_columns; ++x) {
      float largest = result.at[0][x];
      for (int64_t i = 1; i < Side; ++i) largest = std::max(largest, result.at[i][x]);
      result.column_maxima[x] = largest;
    }
    return result;
  }

 private:
  int64_t height_;
  int64_t width_;
  Scratch<float> values_;
};

/// Calls `judge(its first tile, strip, its inputs)` for each strip of tiles, on all threads.
template <class Judge>
void judge_strips(const Convolution& conv, const float* input, const Judge& judge) {
  const PixelMagnitudes inputs(conv, input, conv.in_channels, conv.y.input, conv.x.input);
  parallel_for(count_tiles(conv), grain_for_work(judging_cost), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end;) {
      const TileStrip strip = find_strip(conv, tile, end);
      judge(tile, strip,
            inputs.strip<point_side>(strip.image, strip.row - conv.y.padding,
                                     strip.column - conv.x.padding, strip.tiles));
      tile += strip.tiles;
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

/// For each output of a strip, the sum of the pixels in its window.
struct WindowSums {
  WindowSums(const PixelStrip<point_side>& inputs, int64_t tiles) {
    for (int64_t x = 0; x < tiles * tile_side; ++x) {
      float rows[point_side];
      for (int64_t i = 0; i < point_side; ++i)
        rows[i] = inputs.at[i][x] + inputs.at[i][x + 1] + inputs.at[i][x + 2];
      for (int64_t i = 0; i < tile_side; ++i) at[i][x] = rows[i] + rows[i + 1] + rows[i + 2];
    }
  }

  float at[tile_side][judged_columns];
};

/// Judges the tile that starts at the column `left` of a strip. `rows` and `columns` count its
/// outputs that are inside the image.
TileVerdict judge_windows(const WindowSums& sums, int64_t left, float largest, int64_t rows,
                          int64_t columns) {
  if (largest == 0) return {};
  // The four windows at the corners cover the tile once.
  constexpr int64_t last = tile_side - 1;
  const float total =
      sums.at[0][left] + sums.at[0][left + last] + sums.at[last][left] + sums.at[last][left + last];
  // The other pixels together count as a window too, since all real ones may hold the outlier.
  float least = total - largest;
  uint16_t zero = 0;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      if (const float sum = sums.at[i][left + j]; sum == 0) {
        zero |= 1 << (i * tile_side + j);
      } else {
        least = std::min(least, sum);
      }
    }
  }
  // Windows that hold an outlier are computed directly too, since it may meet a zero in a filter.
  const bool is_even = largest <= largest_safe_magnitude && largest <= most_pixel_ratio * least;
  return {static_cast<uint16_t>(is_even ? 0 : whole_tile ^ zero), zero};
}

/// A lower bound of what a tile adds to the sum of the terms' magnitudes, at any tap. It takes the
/// least of the tile's four quarters, so that an outlier does not raise the bound that judges it.
class LeastTerms {
 public:
  LeastTerms(const PixelStrip<point_side>& inputs, const PixelStrip<tile_side>& gradients,
             int64_t tiles) {
    std::ranges::fill(least_, std::numeric_limits<float>::max());
    for (const int64_t i : {0, 2}) {
      for (int64_t y = i; y < i + filter_side; ++y) {
        // Quarters start only at even columns, but skipping the others would prevent vectors.
        for (int64_t x = 0; x < tiles * tile_side; ++x) {
          const auto terms_at = [&](int64_t column) {
            return gradients.at[i][x] * inputs.at[y][column] +
                   gradients.at[i][x + 1] * inputs.at[y][column + 1] +
                   gradients.at[i + 1][x] * inputs.at[y + 1][column] +
                   gradients.at[i + 1][x + 1] * inputs.at[y + 1][column + 1];
          };
          const float least = std::min(std::min(terms_at(x), terms_at(x + 1)), terms_at(x + 2));
          least_[x] = std::min(least_[x], least);
        }
      }
    }
  }

  /// Of the tile that starts at the column `left` of the strip.
  float of_tile(int64_t left) const { return std::min(least_[left], least_[left + 2]); }

 private:
  float least_[judged_columns];  // Of the two quarters that start at each column.
};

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
  judge_strips(conv, input, [&](int64_t first, const TileStrip& strip, const auto& inputs) {
    const WindowSums sums(inputs, strip.tiles);
    const int64_t rows = std::min(tile_side, conv.y.output - strip.row);
    for (int64_t tile = 0; tile < strip.tiles; ++tile) {
      const int64_t left = tile * tile_side;
      const int64_t columns = std::min(tile_side, conv.x.output - strip.column - left);
      verdicts[first + tile] = judge_windows(sums, left, inputs.largest(left), rows, columns);
    }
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
  judge_strips(conv, input, [&](int64_t first, const TileStrip& strip, const auto& inputs) {
    const auto gradients =
        outputs.strip<tile_side>(strip.image, strip.row, strip.column, strip.tiles);
    const LeastTerms least(inputs, gradients, strip.tiles);
    for (int64_t tile = 0; tile < strip.tiles; ++tile) {
      const int64_t left = tile * tile_side;
      const float pixel = inputs.largest(left);
      const float gradient = gradients.largest(left);
      terms[first + tile] = std::max(pixel, gradient) <= largest_safe_magnitude
                                ? Terms{pixel * gradient, least.of_tile(left)}
                                : Terms{std::numeric_limits<float>::infinity(), 0};
    }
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
