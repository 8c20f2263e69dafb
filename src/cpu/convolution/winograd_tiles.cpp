// The transforms need the channels of a pixel side by side, which a channels-first image does not
// have. So a few tiles of one panel of channels are first copied to a buffer of [rows, pixels,
// channels], which stays in the L1 cache.

#include "cpu/convolution/winograd_tiles.h"

#include <algorithm>

#include <weft/threads.h>

#include "cpu/matmul/micro_kernel.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// Transforming one channel of a tile costs about as much as this many multiply-adds per point.
constexpr int64_t tile_cost = 16;
/// Input channels whose filters are transposed at once.
constexpr int64_t filter_block = 16;

/// A stack of planes, and where the first tile's corner lies in each.
struct Planes {
  const float* data = nullptr;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t top = 0;
  int64_t left = 0;
};

/// Transforms tiles of `side` pixels, which count as zero outside the planes.
void transform_planes(const Convolution& conv, const Planes& planes, TileTransform transform,
                      int64_t side, Span tiles, Span channels, const PointMatrices& to) {
  const int64_t panel = panel_width<float>();
  const int64_t plane_size = planes.height * planes.width;
  const AnyMatrix by_pixel = conv.channels_last ? any_matrix(planes.data, planes.channels)
                                                : any_matrix(planes.data, 1, plane_size);
  Scratch<float> workspace(side * strip_pixels * panel);
  for (int64_t tile = tiles.begin; tile < tiles.end();) {
    const TileStrip strip = find_strip(conv, tile, tiles.end());
    const int64_t pixels = (strip.tiles - 1) * tile_side + side;
    const int64_t row_stride = pixels * panel;
    const int64_t top = strip.row + planes.top;
    const int64_t left = strip.column + planes.left;
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t inside = std::min(left + pixels, planes.width) - first;
    const int64_t bottom = inside > 0 ? std::min(top + side, planes.height) : 0;
    // Every panel overwrites the same places, so the padding is cleared only once.
    std::fill_n(workspace.data(), side * row_stride, 0.0F);
    for (int64_t channel = channels.begin; channel < channels.end(); channel += panel) {
      const AnyMatrix image = by_pixel.shifted(strip.image * planes.channels * plane_size);
      for (int64_t row = std::max<int64_t>(top, 0); row < bottom; ++row) {
        copy_matrix(image.from(row * planes.width + first, channel), inside,
                    std::min(panel, channels.end() - channel),
                    workspace.data() + (row - top) * row_stride + (first - left) * panel, panel);
      }
      transform_tiles(transform, strip.tiles,
                      {workspace.data(), tile_side * panel, row_stride, panel},
                      to.from(tile - tiles.begin, channel - channels.begin).tiles<float>());
    }
    tile += strip.tiles;
  }
}

}  // namespace

PointMatrices PointMatrices::layout(int64_t rows, int64_t channels) {
  const int64_t panel = panel_width<float>();
  const int64_t row_stride =
      channels <= panel ? panel : scratch_stride<float>(round_up(channels, panel));
  return {nullptr, row_stride, scratch_stride<float>(rows * row_stride)};
}

TileStrip find_strip(const Convolution& conv, int64_t tile, int64_t tile_end) {
  const int64_t across = ceil_div(conv.x.output, tile_side);
  const int64_t down = ceil_div(conv.y.output, tile_side);
  const int64_t tiles = std::min(across - tile % across, tile_end - tile);
  return {tile / across / down, tile / across % down * tile_side, tile % across * tile_side,
          ceil_div(tiles, ceil_div(tiles, most_strip_tiles))};
}

void list_tile_pixels(const Convolution& conv, int64_t tile, uint16_t chosen,
                      std::vector<int64_t>& pixels) {
  const TileStrip place = find_strip(conv, tile, tile + 1);
  for (int64_t i = 0; i < std::min(tile_side, conv.y.output - place.row); ++i) {
    const int64_t row = place.image * conv.y.output + place.row + i;
    for (int64_t j = 0; j < std::min(tile_side, conv.x.output - place.column); ++j) {
      if ((chosen >> (i * tile_side + j) & 1) != 0)
        pixels.push_back(row * conv.x.output + place.column + j);
    }
  }
}

Split split_panels(int64_t channels) {
  return Split::at_most(channels, panel_width<float>(), panel_width<float>());
}

void transform_in_parallel(ImageTransform transform, const Convolution& conv, const float* images,
                           Span tiles, int64_t channels, const PointMatrices& to) {
  const int64_t across = ceil_div(conv.x.output, tile_side);
  WorkGrid grid{1, {tiles.size, across}, {channels, panel_width<float>()}};
  grid.share_among_threads(tile_points * tile_cost, 0);
  parallel_for(grid.tasks(), grid.grain(tile_points * tile_cost), [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      const WorkGrid::Task task = grid[position];
      transform(conv, images, {tiles.begin + task.rows.begin, task.rows.size}, task.columns,
                to.from(task.rows.begin, task.columns.begin));
    }
  });
}

void transform_input(const Convolution& conv, const float* input, Span tiles, Span channels,
                     const PointMatrices& to) {
  const Planes planes{input,        conv.in_channels, conv.y.input,
                      conv.x.input, -conv.y.padding,  -conv.x.padding};
  transform_planes(conv, planes, TileTransform::input, point_side, tiles, channels, to);
}

void transform_output_gradient(const Convolution& conv, const float* output, Span tiles,
                               Span channels, const PointMatrices& to) {
  const Planes planes{output, conv.out_channels, conv.y.output, conv.x.output};
  transform_planes(conv, planes, TileTransform::output_adjoint, tile_side, tiles, channels, to);
}

void restore_output(const Convolution& conv, const PointMatrices& from, Span tiles, Span channels,
                    const float* bias, float* output) {
  const int64_t panel = panel_width<float>();
  const int64_t row_stride = strip_pixels * panel;
  Scratch<float> workspace(tile_side * row_stride + panel);
  float* panel_bias = workspace.data() + tile_side * row_stride;
  std::fill_n(panel_bias, panel, 0.0F);
  if (bias) std::copy_n(bias + channels.begin, channels.size, panel_bias);

  for (int64_t tile = tiles.begin; tile < tiles.end();) {
    const TileStrip strip = find_strip(conv, tile, tiles.end());
    transform_tiles(TileTransform::output, strip.tiles,
                    from.from(tile - tiles.begin, 0).tiles<const float>(),
                    {workspace.data(), tile_side * panel, row_stride, panel}, panel_bias);
    const int64_t pixels = std::min(strip.tiles * tile_side, conv.x.output - strip.column);
    float* image = output + strip.image * conv.out_channels * conv.output_pixels();
    for (int64_t i = 0; i < std::min(tile_side, conv.y.output - strip.row); ++i) {
      const AnyMatrix row = any_matrix(workspace.data() + i * row_stride, panel);
      const int64_t pixel = (strip.row + i) * conv.x.output + strip.column;
      if (conv.channels_last) {
        copy_matrix(row, pixels, channels.size, image + pixel * conv.out_channels + channels.begin,
                    conv.out_channels);
      } else {
        copy_matrix(row.transposed(), channels.size, pixels,
                    image + channels.begin * conv.output_pixels() + pixel, conv.output_pixels());
      }
    }
    tile += strip.tiles;
  }
}

void transform_filters(const Convolution& conv, const float* weight, Span in_channels,
                       Span out_channels, const PointMatrices& to) {
  const int64_t panel = panel_width<float>();
  const AnyMatrix taps = any_matrix(weight, 1, conv.in_channels * filter_taps);
  Scratch<float> workspace(filter_block * filter_taps * panel);
  for (int64_t done = 0; done < in_channels.size; done += filter_block) {
    const int64_t count = std::min(filter_block, in_channels.size - done);
    pack_panels(taps.from((in_channels.begin + done) * filter_taps, out_channels.begin),
                count * filter_taps, out_channels.size, workspace.data());
    transform_tiles(TileTransform::filter, count,
                    {workspace.data(), filter_taps * panel, filter_side * panel, panel},
                    to.from(done, 0).tiles<float>());
  }
}

void restore_filters(const Convolution& conv, const PointMatrices& from, Span in_channels,
                     Span out_channels, float* weight) {
  const int64_t panel = panel_width<float>();
  const Matrix<float> filters{weight, conv.in_channels * filter_taps};
  Scratch<float> workspace(filter_block * filter_taps * panel);
  for (int64_t done = 0; done < in_channels.size; done += filter_block) {
    const int64_t count = std::min(filter_block, in_channels.size - done);
    transform_tiles(TileTransform::filter_adjoint, count, from.from(done, 0).tiles<const float>(),
                    {workspace.data(), filter_taps * panel, filter_side * panel, panel});
    copy_matrix(any_matrix(workspace.data(), 1, panel), out_channels.size, count * filter_taps,
                &filters(out_channels.begin, (in_channels.begin + done) * filter_taps),
                filters.row_stride);
  }
}

}  // namespace weft::cpu
