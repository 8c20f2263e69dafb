// In Winograd's domain a convolution is 36 matrix products, one for each point:
//
//   sums [tiles, out channels] = inputs [tiles, in channels] x filters [in channels, out channels]
//
// Transformed operands are several times their original size. So only the smaller of the two is
// transformed up front and shared by all tasks. Each task transforms the blocks that it needs of
// the other, and multiplies them while they are in the cache.

#include "cpu/convolution/winograd.h"

#include <algorithm>
#include <vector>

#include <weft/threads.h>

#include "cpu/convolution/winograd_direct.h"
#include "cpu/convolution/winograd_outliers.h"
#include "cpu/convolution/winograd_tiles.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

constexpr int64_t least_winograd_channels = 16;
/// Transforming a filter costs about as much as multiplying it with this many tiles.
constexpr int64_t filter_cost = 6;
constexpr int64_t channel_block = 64;
constexpr int64_t most_shared_tiles = 256;
/// Tiles in a task: the first if the filters are shared, and the second if the inputs are.
constexpr int64_t tile_block = 24;
constexpr int64_t long_tile_block = 72;
/// The weight's gradient sums over this many tiles at a time.
constexpr int64_t slab_tiles = 192;

/// Calls `work(in channels, panel of out channels)` for blocks of all filters, on all threads.
template <class Work>
void for_filter_blocks(const Convolution& conv, const Work& work) {
  const WorkGrid grid{1, Split::at_most(conv.in_channels, 1, channel_block),
                      split_panels(conv.out_channels)};
  parallel_for(grid.tasks(), grid.grain(tile_points * filter_cost),
               [&](int64_t begin, int64_t end) {
                 for (int64_t task = begin; task < end; ++task)
                   work(grid[task].rows, grid[task].columns);
               });
}

class WinogradForward {
 public:
  WinogradForward(const Convolution& conv, const float* input, const float* weight)
      : conv_(conv),
        input_(input),
        weight_(weight),
        panel_(panel_width<float>()),
        tiles_(count_tiles(conv)),
        shares_inputs_(tiles_ < std::min(conv.out_channels, most_shared_tiles)),
        shared_(shares_inputs_ ? PointMatrices::layout(tiles_, conv.in_channels)
                               : PointMatrices::layout(conv.in_channels, panel_)),
        memory_(shared_.size() * (shares_inputs_ ? 1 : ceil_div(conv.out_channels, panel_))) {
    shared_ = shared_.on(memory_.data());
    if (shares_inputs_) {
      transform_in_parallel(transform_input, conv, input, {0, tiles_}, conv.in_channels, shared_);
    } else {
      for_filter_blocks(conv, [&](Span in, Span out) {
        transform_filters(conv, weight, in, out, shared_filters(in, out));
      });
    }
  }

  void run(const float* bias, float* output) const {
    // If tasks transform their own inputs, splitting the output channels would repeat that work.
    WorkGrid grid{1, Split::at_most(tiles_, 6, shares_inputs_ ? long_tile_block : tile_block),
                  shares_inputs_ ? split_panels(conv_.out_channels)
                                 : Split{conv_.out_channels, conv_.out_channels}};
    const int64_t depth = tile_points * conv_.in_channels;
    grid.share_among_threads(depth, shares_inputs_ ? filter_cost : 1);

    parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
      const int64_t tiles = std::min(tiles_, grid.rows.largest());
      PointMatrices sums = PointMatrices::layout(tiles, panel_);
      PointMatrices own = shares_inputs_ ? PointMatrices::layout(channel_block, panel_)
                                         : PointMatrices::layout(tiles, conv_.in_channels);
      Scratch<float> workspace(sums.size() + own.size());
      sums = sums.on(workspace.data());
      own = own.on(workspace.data() + sums.size());
      for (int64_t position = begin; position < end; ++position) {
        const WorkGrid::Task task = grid[position];
        if (!shares_inputs_) transform_input(conv_, input_, task.rows, {0, conv_.in_channels}, own);
        for (int64_t out = task.columns.begin; out < task.columns.end(); out += panel_) {
          const Span channels{out, std::min(panel_, task.columns.end() - out)};
          multiply(task.rows, channels, own, sums);
          restore_output(conv_, sums, task.rows, channels, bias, output);
        }
      }
    });
  }

 private:
  PointMatrices shared_filters(Span in, Span out) const {
    return shared_.on(shared_.data + out.begin / panel_ * shared_.size()).from(in.begin, 0);
  }

  void multiply(Span tiles, Span out, const PointMatrices& own, const PointMatrices& sums) const {
    const Split channels = Split::at_most(conv_.in_channels, 1, channel_block);
    for (int64_t part = 0; part < channels.parts; ++part) {
      const Span in = channels[part];
      if (shares_inputs_) transform_filters(conv_, weight_, in, out, own);
      const PointMatrices filters = shares_inputs_ ? own : shared_filters(in, out);
      const PointMatrices inputs =
          shares_inputs_ ? shared_.from(tiles.begin, in.begin) : own.from(0, in.begin);
      for (int64_t point = 0; point < tile_points; ++point) {
        multiply_panels<float>(
            {.rows = tiles.size,
             .columns = panel_,
             .depth = in.size,
             .a = inputs[point].read_only(),
             .b = {filters[point].data, panel_, 0},
             .c = sums[point],
             .addend = part == 0 ? Matrix<const float>{} : sums[point].read_only()});
      }
    }
  }

  const Convolution& conv_;
  const float* input_;
  const float* weight_;
  int64_t panel_;
  int64_t tiles_;
  bool shares_inputs_;
  /// All transformed inputs, or else the transformed filters of the first panel of output channels.
  /// Those of the other panels follow it in memory.
  PointMatrices shared_;
  Scratch<float> memory_;
};

/// Takes one tile out of a product.
void clear_tile(const PointMatrices& matrices, int64_t row) {
  for (int64_t point = 0; point < tile_points; ++point)
    std::fill_n(&matrices[point](row, 0), matrices.row_stride, 0.0F);
}

}  // namespace

bool winograd_pays(const Convolution& conv, int64_t cost_of_filter) {
  const auto fits = [](const ConvAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return fits(conv.y) && fits(conv.x) && conv.groups == 1 &&
         std::min(conv.in_channels, conv.out_channels) >= least_winograd_channels &&
         tile_points * (count_tiles(conv) + cost_of_filter) <
             conv.taps() * conv.batch * conv.output_pixels();
}

bool winograd_convolve(const Convolution& conv, const float* input, const float* weight,
                       const float* bias, float* output) {
  if (!winograd_pays(conv, filter_cost)) return false;
  const Scratch<float> marks(conv.out_channels);
  mark_uneven_filters(conv, weight, marks.data());
  const OutlierOutputs outliers(conv, input, marks.data());
  if (outliers.are_most()) return false;
  WinogradForward(conv, input, weight).run(bias, output);
  outliers.overwrite(weight, bias, output);
  return true;
}

// filters [in channels, out channels] = transposed inputs x gradients [tiles, out channels].
bool winograd_convolve_for_weight(const Convolution& conv, const float* input, const float* output,
                                  float* weight) {
  // All transformed filters are in memory at once here, beyond the cache, so each costs more.
  if (!winograd_pays(conv, 4 * filter_cost)) return false;
  const std::vector<int64_t> outliers = find_outlier_tiles(conv, input, output);
  if (std::ssize(outliers) > count_tiles(conv) / 2) return false;

  const Split slabs = Split::at_most(count_tiles(conv), 1, slab_tiles);
  PointMatrices inputs = PointMatrices::layout(slabs.largest(), conv.in_channels);
  PointMatrices gradients = PointMatrices::layout(slabs.largest(), conv.out_channels);
  PointMatrices filters = PointMatrices::layout(conv.in_channels, conv.out_channels);
  Scratch<float> memory(inputs.size() + gradients.size() + filters.size());
  inputs = inputs.on(memory.data());
  gradients = gradients.on(inputs.data + inputs.size());
  filters = filters.on(gradients.data + gradients.size());

  const int64_t panel = panel_width<float>();
  const int64_t column_bytes = slabs.largest() * static_cast<int64_t>(sizeof(float));
  WorkGrid grid{
      tile_points,
      {conv.in_channels, strip_height / 2},
      Split::at_most(round_up(conv.out_channels, panel), panel, resident_bytes() / column_bytes)};
  grid.share_among_threads(slabs.largest(), 2);
  auto outlier = outliers.begin();
  for (int64_t slab = 0; slab < slabs.parts; ++slab) {
    const Span tiles = slabs[slab];
    transform_in_parallel(transform_input, conv, input, tiles, conv.in_channels, inputs);
    transform_in_parallel(transform_output_gradient, conv, output, tiles, conv.out_channels,
                          gradients);
    for (; outlier != outliers.end() && *outlier < tiles.end(); ++outlier) {
      clear_tile(inputs, *outlier - tiles.begin);
      clear_tile(gradients, *outlier - tiles.begin);
    }
    parallel_for(grid.tasks(), grid.grain(tiles.size), [&](int64_t begin, int64_t end) {
      for (int64_t position = begin; position < end; ++position) {
        const auto [point, in, out] = grid[position];
        const Matrix<float> sums = filters[point].from(in.begin, out.begin);
        multiply_panels<float>(
            {.rows = in.size,
             .columns = out.size,
             .depth = tiles.size,
             .a = inputs[point].transposed().from(in.begin, 0).read_only(),
             .b = Panels<float>::in_place(&gradients[point](0, out.begin), gradients.row_stride),
             .c = sums,
             .addend = slab == 0 ? Matrix<const float>{} : sums.read_only()});
      }
    });
  }

  for_filter_blocks(conv, [&](Span in, Span out) {
    restore_filters(conv, filters.from(in.begin, out.begin), in, out, weight);
  });
  std::vector<int64_t> pixels;
  for (const int64_t tile : outliers) list_tile_pixels(conv, tile, whole_tile, pixels);
  if (!pixels.empty()) add_weight_terms_at(conv, pixels, input, output, weight);
  return true;
}

}  // namespace weft::cpu
