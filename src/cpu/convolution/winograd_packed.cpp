// Winograd convolution for compiled plans, on channels-last images and with prepacked filters.
//
// The filters are [panel of out channels, point, in channel, panel width]. They are read in that
// order once for each block of tiles, and the next point's are prefetched. With enough tiles, each
// task transforms its own. Otherwise all tiles are transformed first, and the tasks divide the
// output channels. The marks of mark_uneven_filters() follow the filters.

#include <algorithm>

#include <weft/threads.h>

#include "cpu/convolution/winograd.h"
#include "cpu/convolution/winograd_outliers.h"
#include "cpu/convolution/winograd_tiles.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// Transformed filters are four times as large as the weight. With fewer tiles, fetching them takes
/// longer than the multiplications that they save.
constexpr int64_t least_tiles = 9;
/// Filters of more floats than this come from main memory, and need twice as many tiles.
constexpr int64_t most_cached_filters = 4 << 20;
constexpr int64_t least_tiles_per_thread = 24;
constexpr int64_t most_block_tiles = 32;

/// The layout of the transformed filters of one panel of output channels.
PointMatrices filter_layout(int64_t in_channels) {
  const int64_t panel = panel_width<float>();
  return {nullptr, panel, in_channels * panel};
}

int64_t transformed_filters_size(int64_t in_channels, int64_t out_channels) {
  return ceil_div(out_channels, panel_width<float>()) * filter_layout(in_channels).size();
}

void multiply_points(const Convolution& conv, int64_t tiles, const PointMatrices& inputs,
                     const float* filters, const float* filters_end, const PointMatrices& sums) {
  const int64_t size = conv.in_channels * panel_width<float>();
  for (int64_t point = 0; point < tile_points; ++point, filters += size) {
    multiply_panels<float>(
        {.rows = tiles,
         .columns = panel_width<float>(),
         .depth = conv.in_channels,
         .a = inputs[point].read_only(),
         .b = Panels<float>::packed(filters, conv.in_channels),
         .c = sums[point],
         .prefetch = {filters + size,
                      filters + size < filters_end ? filters + 2 * size : filters + size}});
  }
}

void finish_tiles(const Convolution& conv, Span tiles, const Epilogue& epilogue) {
  for (int64_t tile = tiles.begin; tile < tiles.end();) {
    const TileStrip strip = find_strip(conv, tile, tiles.end());
    const int64_t row = strip.image * conv.y.output + strip.row;
    epilogue.on_block(
        {(row * conv.x.output + strip.column) * conv.out_channels,
         std::min(tile_side, conv.y.output - strip.row),
         std::min(strip.tiles * tile_side, conv.x.output - strip.column) * conv.out_channels,
         conv.x.output * conv.out_channels});
    tile += strip.tiles;
  }
}

}  // namespace

bool winograd_pays_when_packed(const Convolution& conv) {
  if (!winograd_pays(conv, 0)) return false;
  const bool is_large =
      transformed_filters_size(conv.in_channels, conv.out_channels) > most_cached_filters;
  return count_tiles(conv) >= (is_large ? 2 : 1) * least_tiles;
}

int64_t packed_filters_size(int64_t in_channels, int64_t out_channels) {
  return transformed_filters_size(in_channels, out_channels) + out_channels;
}

void pack_filters(int64_t in_channels, int64_t out_channels, const float* weight, float* filters) {
  const Convolution conv{.in_channels = in_channels, .out_channels = out_channels};
  const PointMatrices layout = filter_layout(in_channels);
  const Split panels = split_panels(out_channels);
  parallel_for(panels.parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      transform_filters(conv, weight, {0, in_channels}, panels[panel],
                        layout.on(filters + panel * layout.size()));
    }
  });
  mark_uneven_filters(conv, weight, filters + transformed_filters_size(in_channels, out_channels));
}

bool winograd_convolve_channels_last(const Convolution& planar, const PackedOperands& operands,
                                     const float* weight) {
  Convolution conv = planar;
  conv.channels_last = true;
  const float* filters_end =
      operands.weight + transformed_filters_size(conv.in_channels, conv.out_channels);
  const OutlierOutputs outliers(conv, operands.input, filters_end);
  if (outliers.are_most()) return false;

  const int64_t panel = panel_width<float>();
  const int64_t tiles = count_tiles(conv);
  const bool shares_inputs = tiles < least_tiles_per_thread * num_threads();
  PointMatrices shared = PointMatrices::layout(tiles, conv.in_channels);
  const Scratch<float> memory(shares_inputs ? shared.size() : 0);
  shared = shared.on(memory.data());
  if (shares_inputs) {
    transform_in_parallel(transform_input, conv, operands.input, {0, tiles}, conv.in_channels,
                          shared);
  }

  WorkGrid grid{1,
                Split::at_most(tiles, 2, most_block_tiles),
                {conv.out_channels, shares_inputs ? panel : conv.out_channels}};
  const int64_t depth = tile_points * conv.in_channels;
  grid.share_among_threads(depth, weight_fetch_cost);
  const int64_t column_size = filter_layout(conv.in_channels).size() / panel;
  // Otherwise the epilogue runs afterwards, on the whole result.
  const bool finishes_tiles = operands.epilogue && !shares_inputs && outliers.empty();

  parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
    PointMatrices sums = PointMatrices::layout(grid.rows.largest(), panel);
    PointMatrices own = PointMatrices::layout(grid.rows.largest(), conv.in_channels);
    const Scratch<float> workspace(sums.size() + (shares_inputs ? 0 : own.size()));
    sums = sums.on(workspace.data());
    own = own.on(workspace.data() + sums.size());
    for (int64_t position = begin; position < end; ++position) {
      const auto [image, rows, columns] = grid[position];
      if (!shares_inputs) transform_input(conv, operands.input, rows, {0, conv.in_channels}, own);
      for (int64_t out = columns.begin; out < columns.end(); out += panel) {
        multiply_points(conv, rows.size, shares_inputs ? shared.from(rows.begin, 0) : own,
                        operands.weight + out * column_size, filters_end, sums);
        const Span channels{out, std::min(panel, columns.end() - out)};
        restore_output(conv, sums, rows, channels, operands.bias, operands.output);
      }
      if (finishes_tiles) finish_tiles(conv, rows, *operands.epilogue);
    }
  });
  outliers.overwrite(weight, operands.bias, operands.output);
  return true;
}

}  // namespace weft::cpu
