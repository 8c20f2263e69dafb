// Transforms images and filters to and from the Winograd domain, where a tile is 6 x 6 points.
// Vectors run along the channels there, so that they are full however small the image is.

#pragma once

#include <cstdint>
#include <vector>

#include "cpu/convolution/problem.h"
#include "cpu/convolution/winograd_transform.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"

namespace weft::cpu {

/// The output is covered with tiles of this side, numbered by image, row and column.
inline constexpr int64_t tile_side = 4;
inline constexpr int64_t point_side = 6;
inline constexpr int64_t tile_points = point_side * point_side;
inline constexpr int64_t filter_side = 3;
inline constexpr int64_t filter_taps = filter_side * filter_side;

inline int64_t count_tiles(const Convolution& conv) {
  return conv.batch * ceil_div(conv.y.output, tile_side) * ceil_div(conv.x.output, tile_side);
}

/// Some neighbouring tiles in one row of tiles.
struct TileStrip {
  int64_t image = 0;
  int64_t row = 0;     ///< Of the first output pixel.
  int64_t column = 0;  ///< Of the first output pixel.
  int64_t tiles = 0;
};

inline constexpr int64_t most_strip_tiles = 10;
/// The input columns under the longest strip.
inline constexpr int64_t strip_pixels = most_strip_tiles * tile_side + point_side - tile_side;

/// The strip that starts at `tile`.
TileStrip find_strip(const Convolution& conv, int64_t tile, int64_t tile_end);

inline constexpr uint16_t whole_tile = 0xFFFF;

/// Appends the numbers, by image, row and column, of some output pixels of a tile. `chosen` has a
/// bit for each in row-major order. Those outside the image are left out.
void list_tile_pixels(const Convolution& conv, int64_t tile, uint16_t chosen,
                      std::vector<int64_t>& pixels);

/// One of a batch of images in the convolution's layout, as [pixels, channels].
template <class T>
Matrix<T> image_by_pixel(const Convolution& conv, T* images, int64_t image, int64_t pixels,
                         int64_t channels) {
  T* first = images + image * pixels * channels;
  return conv.channels_last ? Matrix<T>{first, channels, 1} : Matrix<T>{first, 1, pixels};
}

/// Cuts channels into single panels.
Split split_panels(int64_t channels);

/// A row-major matrix for each point. Columns are channels, padded to whole panels, and rows are
/// tiles of an image or input channels of a filter.
struct PointMatrices {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t point_stride = 0;

  /// Strides that avoid cache set conflicts. on() adds the memory.
  static PointMatrices layout(int64_t rows, int64_t channels);

  int64_t size() const { return tile_points * point_stride; }
  PointMatrices on(float* memory) const { return {memory, row_stride, point_stride}; }
  PointMatrices from(int64_t row, int64_t channel) const {
    return on(data + row * row_stride + channel);
  }
  Matrix<float> operator[](int64_t point) const {
    return {data + point * point_stride, row_stride};
  }

  template <class T>
  Tiles<T> tiles() const {
    return {data, row_stride, point_side * point_stride, point_stride};
  }
};

/// `channels` starts at a whole panel. `to` starts at the first of these tiles and channels.
void transform_input(const Convolution& conv, const float* input, Span tiles, Span channels,
                     const PointMatrices& to);

/// Like transform_input(), for the gradient of the output.
void transform_output_gradient(const Convolution& conv, const float* output, Span tiles,
                               Span channels, const PointMatrices& to);

using ImageTransform = void (*)(const Convolution&, const float*, Span, Span, const PointMatrices&);

/// Runs one of those two for all channels, on all threads.
void transform_in_parallel(ImageTransform transform, const Convolution& conv, const float* images,
                           Span tiles, int64_t channels, const PointMatrices& to);

/// Writes some tiles of one panel of output channels.
void restore_output(const Convolution& conv, const PointMatrices& from, Span tiles, Span channels,
                    const float* bias, float* output);

/// Transforms the filters from some input channels to one panel of output channels.
void transform_filters(const Convolution& conv, const float* weight, Span in_channels,
                       Span out_channels, const PointMatrices& to);

/// The adjoint of transform_filters().
void restore_filters(const Convolution& conv, const PointMatrices& from, Span in_channels,
                     Span out_channels, float* weight);

}  // namespace weft::cpu
