// A tile is four outputs, a dilation apart. So the tiles come in groups of one for each phase of
// the dilation, and a group covers adjacent outputs. A kernel of more than five taps is cut into
// sections that start four taps apart: each reads the transformed inputs of the next group.
//
// A tile whose pixels differ much in magnitude, or are not finite, is computed directly.
// winograd_outliers.h has more on that.

#include "cpu/convolution/winograd_1d.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include <weft/threads.h>

#include "cpu/convolution/pixel_magnitudes.h"
#include "cpu/convolution/toom_cook.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/winograd_1d.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <int Points, bool IsInput>
void apply_toom_cook(Matrix<const float> from, int64_t channels, const float* bias,
                     Matrix<float> to) {
  static constexpr ToomCook maps(Points);
  static constexpr ToomCook::Map map = IsInput ? maps.input : maps.output;
  const hn::CappedTag<float, 16> d;
  for (int64_t channel = 0; channel < channels; channel += lanes_of<decltype(d)>) {
    hn::Vec<decltype(d)> operands[Points];
    HWY_UNROLL(8)
    for (int j = 0; j < Points; ++j)
      operands[j] = hn::LoadU(d, from.data + j * from.row_stride + channel);
    const auto start = !IsInput && bias ? hn::LoadU(d, bias + channel) : hn::Zero(d);
    HWY_UNROLL(8)
    for (int i = 0; i < (IsInput ? Points : ToomCook::outputs); ++i) {
      auto sum = start;
      HWY_UNROLL(8)
      for (int j = 0; j < Points; ++j) {
        const auto factor = static_cast<float>(map[i][j]);
        if (factor == 1) {
          sum = sum + operands[j];
        } else if (factor == -1) {
          sum = sum - operands[j];
        } else if (factor != 0) {
          sum = hn::MulAdd(hn::Set(d, factor), operands[j], sum);
        }
      }
      hn::StoreU(sum, d, to.data + i * to.row_stride + channel);
    }
  }
}

}  // namespace

auto toom_cook_transform(int points, bool is_input) {
  if (points == 6) return is_input ? apply_toom_cook<6, true> : apply_toom_cook<6, false>;
  if (points == 7) return is_input ? apply_toom_cook<7, true> : apply_toom_cook<7, false>;
  return is_input ? apply_toom_cook<8, true> : apply_toom_cook<8, false>;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

constexpr int64_t tile_outputs = ToomCook::outputs;

/// How a kernel is cut, and where its filters lie: the plain panels, a set of transformed panels
/// for each point and section, and a mark that is 1 if the weight is safe to transform.
struct Filters1d {
  Filters1d(int64_t in_channels, int64_t out_channels, int64_t kernel)
      : points(kernel == 3                  ? 6
               : kernel % tile_outputs == 1 ? 8
                                            : 7),
        sections(ceil_div(kernel - 1, tile_outputs)),
        tap_size(in_channels * round_up(out_channels, panel_width<float>())),
        plain_size(kernel * tap_size) {}

  int64_t offset(int64_t point, int64_t section) const {
    return plain_size + (point * sections + section) * tap_size;
  }
  int64_t mark() const { return offset(points, 0); }

  int points;
  int64_t sections;
  int64_t tap_size;
  int64_t plain_size;
};

/// Computes the outputs of some groups of tiles, on one thread.
class TileBlock {
 public:
  static constexpr int64_t usual_tiles = 48;
  static constexpr int64_t most_columns = 128;

  TileBlock(const Convolution& conv, const PackedOperands& operands, int64_t most_groups)
      : conv_(conv),
        operands_(operands),
        most_tiles_((most_groups + filters_.sections - 1) * dilation_),
        inputs_(filters_.points * point_stride(channels_)),
        sums_(filters_.points * point_stride(most_columns)),
        magnitudes_(most_tiles_ * tile_outputs + filters_.points * dilation_),
        edge_(ToomCook::most_points * std::max(channels_, most_columns)) {}

  void compute(int64_t image, Span groups, Span columns) {
    input_ = operands_.input + image * conv_.x.input * channels_;
    output_ = operands_.output + image * conv_.x.output * conv_.out_channels;
    first_ = groups.begin * dilation_ * tile_outputs;
    const int64_t tiles = groups.size * dilation_;
    const int64_t outputs = std::min(tiles * tile_outputs, conv_.x.output - first_);
    find_outliers(tiles, outputs);
    if (std::ssize(outliers_) < outputs) {
      transform_inputs(tiles + (filters_.sections - 1) * dilation_);
      for (int64_t column = columns.begin; column < columns.end(); column += most_columns)
        multiply(tiles, {column, std::min(most_columns, columns.end() - column)});
    }
    compute_outliers(columns);
    if (!operands_.epilogue) return;
    operands_.epilogue->on_block(
        {(image * conv_.x.output + first_) * conv_.out_channels + columns.begin, outputs,
         columns.size, conv_.out_channels});
  }

 private:
  /// The extra cache line keeps the points of a tile out of each other's cache sets.
  int64_t point_stride(int64_t width) const { return most_tiles_ * width + 16; }

  /// Calls `visit(tile, its first output)`.
  template <class Visit>
  void each_tile(int64_t tiles, const Visit& visit) const {
    for (int64_t group = 0; group < tiles; group += dilation_) {
      for (int64_t phase = 0; phase < dilation_; ++phase)
        visit(group + phase, first_ + group * tile_outputs + phase);
    }
  }

  void find_outliers(int64_t tiles, int64_t outputs) {
    const int64_t reach = filters_.points + (filters_.sections - 1) * tile_outputs;
    const int64_t start = conv_.x.position(first_, 0);
    const int64_t count = tiles * tile_outputs + (reach - tile_outputs) * dilation_;
    const int64_t begin = std::max<int64_t>(start, 0);
    const int64_t end = std::min(start + count, conv_.x.input);
    std::fill_n(magnitudes_.data(), count, 0.0F);
    if (begin < end) {
      find_pixel_magnitudes({input_ + begin * channels_, channels_}, end - begin, channels_,
                            &magnitudes_[begin - start]);
    }
    const bool is_safe = operands_.weight[filters_.mark()] != 0;
    outliers_.clear();
    each_tile(tiles, [&](int64_t /*tile*/, int64_t output) {
      const float* pixels = &magnitudes_[output - first_];
      float least = pixels[0];
      float largest = pixels[0];
      for (int64_t i = 1; i < reach; ++i) {
        least = std::min(least, pixels[i * dilation_]);
        largest = std::max(largest, pixels[i * dilation_]);
      }
      if (is_safe && ToomCook::is_even_enough(least, largest)) return;
      for (int64_t i = 0; i < tile_outputs && output < first_ + outputs; ++i, output += dilation_)
        outliers_.push_back(output);
    });
  }

  /// Copies the inputs at `count` taps of an output's window.
  void unfold(int64_t output, int64_t count, float* to) const {
    for (int64_t tap = 0; tap < count; ++tap, to += channels_) {
      const int64_t x = conv_.x.position(output, tap);
      if (x >= 0 && x < conv_.x.input) {
        std::copy_n(input_ + x * channels_, channels_, to);
      } else {
        std::fill_n(to, channels_, 0.0F);
      }
    }
  }

  void transform_inputs(int64_t tiles) {
    const auto transform = WEFT_DISPATCH(toom_cook_transform)(filters_.points, true);
    each_tile(tiles, [&](int64_t tile, int64_t output) {
      const int64_t x = conv_.x.position(output, 0);
      Matrix<const float> from{edge_.data(), channels_};
      if (x >= 0 && conv_.x.position(output, filters_.points - 1) < conv_.x.input) {
        from = {input_ + x * channels_, dilation_ * channels_};
      } else {
        unfold(output, filters_.points, edge_.data());
      }
      transform(from, channels_, nullptr, {&inputs_[tile * channels_], point_stride(channels_)});
    });
  }

  /// One of `parts` shares of what is touched next: this block's outputs, and the next one's
  /// inputs.
  std::span<const float> upcoming(int64_t tiles, int64_t part, int64_t parts) const {
    const int64_t pixels = tiles * tile_outputs;
    const bool is_output = part % 2 == 0;
    const int64_t share = ceil_div(pixels, parts / 2);
    const int64_t start =
        is_output ? first_ : conv_.x.position(first_ + pixels, conv_.x.kernel - 1);
    const int64_t size = is_output ? conv_.x.output : conv_.x.input;
    const int64_t begin = std::clamp<int64_t>(start + part / 2 * share, 0, size);
    const int64_t width = is_output ? conv_.out_channels : channels_;
    return {(is_output ? output_ : input_) + begin * width,
            static_cast<std::size_t>(std::min(share, size - begin) * width)};
  }

  void multiply(int64_t tiles, Span columns) {
    const int64_t sum_stride = point_stride(columns.size);
    const int64_t products = filters_.points * filters_.sections;
    const auto size =
        static_cast<std::size_t>(round_up(columns.size, panel_width<float>()) * channels_);
    const bool stays_cached = products * filters_.tap_size * 8 <= resident_bytes();
    const float* panels = operands_.weight + filters_.plain_size + columns.begin * channels_;
    for (int64_t i = 0; i < products; ++i, panels += filters_.tap_size) {
      const int64_t point = i / filters_.sections;
      const int64_t section = i % filters_.sections;
      const Matrix<float> sums{&sums_[point * sum_stride], columns.size};
      multiply_panels<float>(
          {.rows = tiles,
           .columns = columns.size,
           .depth = channels_,
           .a = {&inputs_[point * point_stride(channels_) + section * dilation_ * channels_],
                 channels_},
           .b = Panels<float>::packed(panels, channels_),
           .c = sums,
           .addend = section > 0 ? sums.read_only() : Matrix<const float>(),
           .prefetch = stays_cached
                           ? upcoming(tiles, i, products)
                           : std::span(panels + filters_.tap_size, i + 1 < products ? size : 0)});
    }

    const auto transform = WEFT_DISPATCH(toom_cook_transform)(filters_.points, false);
    const float* bias = operands_.bias ? operands_.bias + columns.begin : nullptr;
    const int64_t stride = dilation_ * conv_.out_channels;
    each_tile(tiles, [&](int64_t tile, int64_t output) {
      if (output >= conv_.x.output) return;
      const Matrix<const float> from{&sums_[tile * columns.size], sum_stride};
      float* const to = output_ + output * conv_.out_channels + columns.begin;
      if (output + (tile_outputs - 1) * dilation_ < conv_.x.output)
        return transform(from, columns.size, bias, {to, stride});
      transform(from, columns.size, bias, {edge_.data(), columns.size});
      for (int64_t i = 0; output + i * dilation_ < conv_.x.output; ++i)
        std::copy_n(&edge_[i * columns.size], columns.size, to + i * stride);
    });
  }

  void compute_outliers(Span columns) const {
    if (outliers_.empty()) return;
    const int64_t depth = conv_.x.kernel * channels_;
    const int64_t stride = scratch_stride<float>(depth);
    const Split chunks = Split::at_most(std::ssize(outliers_), 8, 2 * strip_height);
    const Scratch<float> windows(chunks.largest() * stride);
    const Scratch<float> results(chunks.largest() * columns.size);
    for (int64_t chunk = 0; chunk < chunks.parts; ++chunk) {
      const auto [first, count] = chunks[chunk];
      for (int64_t i = 0; i < count; ++i)
        unfold(outliers_[first + i], conv_.x.kernel, &windows[i * stride]);
      multiply_panels<float>(
          {.rows = count,
           .columns = columns.size,
           .depth = depth,
           .a = {windows.data(), stride},
           .b = Panels<float>::packed(operands_.weight + columns.begin * depth, depth),
           .c = {results.data(), columns.size},
           .addend = Matrix<const float>{operands_.bias, 0, 1}.from(0, columns.begin)});
      for (int64_t i = 0; i < count; ++i) {
        std::copy_n(&results[i * columns.size], columns.size,
                    output_ + outliers_[first + i] * conv_.out_channels + columns.begin);
      }
    }
  }

  const Convolution& conv_;
  const PackedOperands& operands_;
  int64_t channels_ = conv_.in_channels;
  int64_t dilation_ = conv_.x.dilation;
  Filters1d filters_{conv_.in_channels, conv_.out_channels, conv_.x.kernel};
  int64_t most_tiles_;
  Scratch<float> inputs_;      // [point, tile, in channel]
  Scratch<float> sums_;        // [point, tile, column]
  Scratch<float> magnitudes_;  // Of the pixels from the block's first input on.
  Scratch<float> edge_;        // For a tile that sticks out of the input or the output.

  // Of the block at work.
  const float* input_ = nullptr;
  float* output_ = nullptr;
  int64_t first_ = 0;              // Its first output.
  std::vector<int64_t> outliers_;  // The outputs that are computed directly.
};

}  // namespace

bool winograd_1d_pays(const Convolution& conv) {
  constexpr int64_t largest_weight = 192 << 10;
  const ConvAxis& x = conv.x;
  const auto fills_vectors = [](int64_t channels) { return channels >= 32 && channels % 16 == 0; };
  // The tiles at the ends are computed directly. And the transformed filters cost memory, which
  // is only spent on a small weight, and one that is smaller than the output.
  return conv.groups == 1 && conv.y.is_identity() && conv.y.input == 1 && x.stride == 1 &&
         x.kernel >= 3 && x.dilation <= 2 * TileBlock::usual_tiles &&
         fills_vectors(conv.in_channels) && fills_vectors(conv.out_channels) &&
         x.output >= 8 * (x.kernel + tile_outputs) * x.dilation &&
         conv.batch * x.output >= conv.in_channels * x.kernel &&
         conv.in_channels * conv.out_channels * x.kernel < largest_weight;
}

int64_t filters_1d_size(int64_t in_channels, int64_t out_channels, int64_t kernel) {
  const Filters1d filters(in_channels, out_channels, kernel);
  return filters.mark() + 1 - filters.plain_size;
}

void append_filters_1d(int64_t in_channels, int64_t out_channels, int64_t kernel, float* panels) {
  const Filters1d filters(in_channels, out_channels, kernel);
  const ToomCook maps(filters.points);
  const int64_t run = in_channels * panel_width<float>();  // One tap of one panel.
  const int64_t tasks = filters.points * filters.sections;
  parallel_for(tasks, 1, [&](int64_t begin, int64_t end) {
    std::vector<double> sums;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t point = task / filters.sections;
      const int64_t section = task % filters.sections;
      const int64_t first = section * tile_outputs;
      const int64_t taps = section + 1 == filters.sections ? kernel - first : tile_outputs;
      for (int64_t start = 0; start < filters.tap_size; start += run) {
        sums.assign(run, 0);
        for (int64_t tap = 0; tap < taps; ++tap) {
          const float* from = panels + start * kernel + (first + tap) * run;
          for (int64_t i = 0; i < run; ++i) sums[i] += maps.filter[point][tap] * from[i];
        }
        std::ranges::transform(sums, panels + filters.offset(point, section) + start,
                               [](double sum) { return static_cast<float>(sum); });
      }
    }
  });
  float largest = 0;
  find_pixel_magnitudes({panels, filters.plain_size}, 1, filters.plain_size, &largest);
  panels[filters.mark()] = largest <= ToomCook::largest_operand ? 1 : 0;
}

void winograd_convolve_1d(const Convolution& conv, const PackedOperands& operands) {
  const int64_t dilation = conv.x.dilation;
  // Whole register tiles have eight rows.
  const int64_t unit =
      std::min(8 / std::gcd(dilation, 8), ceil_div(TileBlock::usual_tiles, dilation));
  WorkGrid grid{conv.batch,
                Split::at_most(ceil_div(conv.x.output, dilation * tile_outputs), unit,
                               TileBlock::usual_tiles / dilation),
                {conv.out_channels, TileBlock::most_columns}};
  const int64_t depth = 2 * conv.x.kernel * dilation * conv.in_channels;
  grid.share_among_threads(depth, ceil_div(weight_fetch_cost, dilation));
  parallel_for(grid.tasks(), grid.grain(depth), [&](int64_t begin, int64_t end) {
    TileBlock block(conv, operands, grid.rows.largest());
    for (int64_t position = begin; position < end; ++position) {
      const auto [image, groups, columns] = grid[position];
      block.compute(image, groups, columns);
    }
  });
}

}  // namespace weft::cpu
#endif
