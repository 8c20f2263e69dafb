// The filter is separable, and a task makes a band of output rows. It first filters the input rows
// under the band horizontally, into a buffer that stays in the cache. Each output row is then a
// weighted sum of rows of that buffer.
//
// The horizontal pass needs no gather instruction. Neighbouring outputs read neighbouring inputs,
// so a vector of outputs takes a few steps of "load a vector, shuffle it, multiply and add". The
// steps are worked out once per call, and each is applied to four rows at a time.

#include "cpu/pooling/resample.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/resample.cpp"
#endif
#include <hwy/foreach_target.h>

#include "core/tensor_impl.h"
#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t rows_at_once = 4;
// Working out the steps costs as much as filtering this many rows without them.
constexpr std::int64_t least_rows_for_steps = 16;
// A band has about this many elements, but at least `least_band_rows` rows, since the input rows at
// its edges are filtered again for the next band.
constexpr std::int64_t band_size = 8192;
constexpr std::int64_t least_band_rows = 8;

/// The horizontal pass of a filter, compiled to steps on vectors.
template <class T>
class RowFilter {
 public:
  using D = hn::ScalableTag<T>;
  static constexpr std::int64_t lanes = lanes_of<D>;

  /// For filtering `rows` rows in all.
  RowFilter(const Filter& filter, std::int64_t rows) : filter_(filter), width_(filter.inputs()) {
    if (rows < least_rows_for_steps) return;
    for (std::int64_t first = 0; first < filter.outputs(); first += lanes) {
      std::span<const Tap> pending[lanes];
      for (std::int64_t lane = 0; lane < std::min(lanes, filter.outputs() - first); ++lane) {
        pending[lane] = filter.taps(first + lane);
      }
      while (add_step(pending)) {
      }
      ends_.push_back(steps_.size());
    }
  }

  /// The length of a filtered row, rounded up to whole vectors.
  std::int64_t pitch() const { return round_up(filter_.outputs(), lanes); }

  /// Filters the chosen rows of a plane. `filtered` must hold their number rounded up to a multiple
  /// of `rows_at_once`.
  void apply(T* filtered, const T* plane, std::span<const std::int64_t> chosen) const {
    if (ends_.empty()) return apply_taps(filtered, plane, chosen);
    const std::int64_t count = std::ssize(chosen);
    for (std::int64_t row = 0; row < count; row += rows_at_once) {
      const T* group[rows_at_once];
      for (std::int64_t i = 0; i < rows_at_once; ++i) {
        group[i] = plane + chosen[std::min(row + i, count - 1)] * width_;
      }
      if (width_ >= lanes) {
        apply_to_group<false>(filtered + row * pitch(), group);
      } else {
        apply_to_group<true>(filtered + row * pitch(), group);
      }
    }
  }

 private:
  /// Adds `weights[i] * row[offset + picks[i]]` to lane i. Lanes with the weight 0 are masked,
  /// since 0 times an infinite input would be NaN.
  struct Step {
    hwy::MakeSigned<T> picks[lanes];
    T weights[lanes];
    std::int64_t offset;
  };

  /// Adds a step with the next tap of each lane whose input lies within one vector load. Returns
  /// false if no taps are left.
  bool add_step(std::span<const Tap>* pending) {
    std::int64_t lowest = width_;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      if (!pending[lane].empty()) lowest = std::min(lowest, pending[lane][0].source);
    }
    if (lowest == width_) return false;
    Step step{};
    step.offset = std::min(lowest, std::max<std::int64_t>(width_ - lanes, 0));
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      if (pending[lane].empty() || pending[lane][0].source >= step.offset + lanes) continue;
      step.picks[lane] = static_cast<hwy::MakeSigned<T>>(pending[lane][0].source - step.offset);
      step.weights[lane] = static_cast<T>(pending[lane][0].weight);
      pending[lane] = pending[lane].subspan(1);
    }
    steps_.push_back(step);
    return true;
  }

  void apply_taps(T* filtered, const T* plane, std::span<const std::int64_t> chosen) const {
    for (const std::int64_t number : chosen) {
      const T* row = plane + number * width_;
      for (std::int64_t i = 0; i < filter_.outputs(); ++i) {
        T sum = 0;
        for (const Tap& tap : filter_.taps(i)) sum += row[tap.source] * static_cast<T>(tap.weight);
        filtered[i] = sum;
      }
      std::fill(filtered + filter_.outputs(), filtered + pitch(), 0);
      filtered += pitch();
    }
  }

  template <bool Narrow>
  HWY_INLINE void apply_to_group(T* filtered, const T* const* rows) const {
    const D d;
    const std::int64_t row_pitch = pitch();
    const Step* const steps = steps_.data();
    std::size_t next = 0;
    for (const std::size_t end : ends_) {
      hn::Vec<D> sums[rows_at_once];
      for (auto& sum : sums) sum = hn::Zero(d);
      for (; next < end; ++next) {
        const Step& step = steps[next];
        const auto picks = hn::SetTableIndices(d, step.picks);
        const auto weights = hn::LoadU(d, step.weights);
        const auto is_idle = hn::Eq(weights, hn::Zero(d));
        for (std::int64_t i = 0; i < rows_at_once; ++i) {
          const auto window =
              Narrow ? load_partial(d, rows[i], width_) : hn::LoadU(d, rows[i] + step.offset);
          const auto picked = hn::IfThenZeroElse(is_idle, hn::TableLookupLanes(window, picks));
          sums[i] = hn::MulAdd(picked, weights, sums[i]);
        }
      }
      for (std::int64_t i = 0; i < rows_at_once; ++i)
        hn::Store(sums[i], d, filtered + i * row_pitch);
      filtered += lanes;
    }
  }

  const Filter& filter_;
  std::int64_t width_;
  std::vector<Step> steps_;
  std::vector<std::size_t> ends_;  // Where the steps of each vector of outputs end.
};

/// Stores `width` elements from `value(first)`, which gives a vector of them.
template <class T, class Value>
HWY_INLINE void store_row(T* out, std::int64_t width, const Value& value) {
  using D = hn::ScalableTag<T>;
  const std::int64_t last = width - lanes_of<D>;
  if (last < 0) return store_partial(value(0), D(), out, width);
  for (std::int64_t i = 0; i < last; i += lanes_of<D>) hn::StoreU(value(i), D(), out + i);
  hn::StoreU(value(last), D(), out + last);
}

/// The vertical pass: the weighted sum of the rows `row_of(tap)`.
template <class T, class RowOf>
HWY_INLINE void sum_weighted_rows(T* out, std::int64_t width, std::span<const Tap> taps,
                                  const RowOf& row_of) {
  const hn::ScalableTag<T> d;
  const auto weight = [&](const Tap& tap)
                          HWY_ATTR { return hn::Set(d, static_cast<T>(tap.weight)); };
  if (taps.size() == 1) {
    const T* only = row_of(taps[0]);
    const auto factor = weight(taps[0]);
    store_row(out, width,
              [&](std::int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, only + i), factor); });
  } else if (taps.size() == 2) {
    const T* upper = row_of(taps[0]);
    const T* lower = row_of(taps[1]);
    const auto upper_weight = weight(taps[0]);
    const auto lower_weight = weight(taps[1]);
    store_row(out, width, [&](std::int64_t i) HWY_ATTR {
      return hn::MulAdd(hn::LoadU(d, lower + i), lower_weight,
                        hn::Mul(hn::LoadU(d, upper + i), upper_weight));
    });
  } else {
    // Four vectors at a time share each weight, and hide the latency of their sums.
    constexpr std::int64_t lanes = lanes_of<decltype(d)>;
    std::int64_t done = 0;
    for (; done + 5 * lanes <= width; done += 4 * lanes) {
      hn::Vec<decltype(d)> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
      for (const Tap& tap : taps) {
        const T* from = row_of(tap) + done;
        for (int i = 0; i < 4; ++i)
          sums[i] = hn::MulAdd(hn::LoadU(d, from + i * lanes), weight(tap), sums[i]);
      }
      for (int i = 0; i < 4; ++i) hn::StoreU(sums[i], d, out + done + i * lanes);
    }
    store_row(out + done, width - done, [&](std::int64_t first) HWY_ATTR {
      const std::int64_t i = done + first;
      auto sum = hn::Zero(d);
      for (const Tap& tap : taps) sum = hn::MulAdd(hn::LoadU(d, row_of(tap) + i), weight(tap), sum);
      return sum;
    });
  }
}

/// The input rows that some output reads. A filter that shrinks may skip most of them.
struct SourceRows {
  explicit SourceRows(const Filter& filter) : places(filter.inputs()), rows(filter.inputs()) {
    std::fill_n(places.data(), filter.inputs(), 0);
    for (std::int64_t output = 0; output < filter.outputs(); ++output) {
      for (const Tap& tap : filter.taps(output)) places[tap.source] = 1;
    }
    for (std::int64_t row = 0, count = 0; row < filter.inputs(); ++row) {
      rows[count] = row;
      count += std::exchange(places[row], count);
    }
  }

  Scratch<std::int64_t> places;  ///< Of each such row in `rows`.
  Scratch<std::int64_t> rows;
};

/// A range of output rows, and the range of `SourceRows::rows` that they read.
struct Band {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t first_source = 0;
  std::int64_t sources = 0;
};

std::vector<Band> make_bands(const Filter& rows, const SourceRows& sources, std::int64_t height) {
  std::vector<Band> bands;
  for (std::int64_t begin = 0; begin < rows.outputs(); begin += height) {
    Band band{.begin = begin, .end = std::min(begin + height, rows.outputs())};
    std::int64_t first = rows.inputs();
    std::int64_t end = 0;
    for (std::int64_t row = band.begin; row < band.end; ++row) {
      if (rows.taps(row).empty()) continue;
      first = std::min(first, sources.places[rows.taps(row).front().source]);
      end = std::max(end, sources.places[rows.taps(row).back().source] + 1);
    }
    band.first_source = std::min(first, end);
    band.sources = end - band.first_source;
    bands.push_back(band);
  }
  return bands;
}

template <class T>
void resample_as(const Tensor& out, const Tensor& x, const Filter& rows, const Filter& columns) {
  const RowFilter<T> across(columns, x.numel() / columns.inputs());
  const std::int64_t pitch = across.pitch();
  const SourceRows sources(rows);
  const std::vector<Band> bands =
      make_bands(rows, sources, std::max(band_size / pitch, least_band_rows));
  std::int64_t most_sources = 0;
  for (const Band& band : bands) most_sources = std::max(most_sources, band.sources);

  T* const results = elements_of<T>(out);
  const T* const input = x.data<const T>();
  const std::int64_t width = columns.outputs();
  const std::int64_t tasks = out.numel() / (rows.outputs() * width) * std::ssize(bands);
  const auto run_tasks = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const Scratch<T> filtered(checked_mul(round_up(most_sources, rows_at_once), pitch));
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t plane = task / std::ssize(bands);
      const Band band = bands[task % std::ssize(bands)];
      across.apply(filtered.data(), input + plane * rows.inputs() * columns.inputs(),
                   std::span(sources.rows.data() + band.first_source, band.sources));
      const auto row_of = [&](const Tap& tap) {
        return &filtered[(sources.places[tap.source] - band.first_source) * pitch];
      };
      for (std::int64_t row = band.begin; row < band.end; ++row) {
        sum_weighted_rows(results + (plane * rows.outputs() + row) * width, width, rows.taps(row),
                          row_of);
      }
    }
  };
  parallel_for(tasks, grain_for(std::max(out.numel(), x.numel()) / tasks), run_tasks);
}

/// With the channels last, both passes are weighted sums of contiguous runs. A task is a row of the
/// output.
template <class T>
void resample_pixels(const Tensor& out, const Tensor& x, const Filter& rows,
                     const Filter& columns) {
  const std::int64_t channels = x.size(3);
  const std::int64_t width = columns.inputs() * channels;
  const std::int64_t pixel_stride = out.is_contiguous() ? channels : out.flatten(0, 2).stride(0);
  const std::int64_t tasks = x.size(0) * rows.outputs();
  T* const results = elements_of<T>(out);
  const T* const input = x.data<const T>();
  const auto run_tasks = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const Scratch<T> blended(width);
    for (std::int64_t task = begin; task < end; ++task) {
      const T* image = input + task / rows.outputs() * rows.inputs() * width;
      const std::span<const Tap> taps = rows.taps(task % rows.outputs());
      const auto row_of = [=](const Tap& tap) { return image + tap.source * width; };
      const bool picks = taps.size() == 1 && taps[0].weight == 1;
      if (!picks) sum_weighted_rows(blended.data(), width, taps, row_of);
      const T* row = picks ? row_of(taps[0]) : blended.data();
      for (std::int64_t column = 0; column < columns.outputs(); ++column) {
        sum_weighted_rows(results + (task * columns.outputs() + column) * pixel_stride, channels,
                          columns.taps(column),
                          [=](const Tap& tap) { return row + tap.source * channels; });
      }
    }
  };
  parallel_for(tasks, grain_for(std::max(out.numel(), x.numel()) / tasks), run_tasks);
}

}  // namespace

void resample_channels_last(const Tensor& out, const Tensor& x, const Filter& rows,
                            const Filter& columns) {
  if (x.dtype() == DType::f32) return resample_pixels<float>(out, x, rows, columns);
  resample_pixels<double>(out, x, rows, columns);
}

void resample(const Tensor& out, const Tensor& x, const Filter& rows, const Filter& columns) {
  if (x.dtype() == DType::f32) return resample_as<float>(out, x, rows, columns);
  resample_as<double>(out, x, rows, columns);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

Filter Filter::transposed() const {
  Filter result(outputs_, inputs_, tap_count_);
  result.outputs_ = inputs_;
  result.tap_count_ = tap_count_;
  // A counting sort. `ends[i]` begins at the start of input i's taps, and ends at their end.
  std::int64_t* const ends = result.starts_.data() + 1;
  std::fill_n(ends, inputs_, 0);
  for (std::int64_t i = 0; i < tap_count_; ++i) ++ends[taps_[i].source];
  std::int64_t start = 0;
  for (std::int64_t i = 0; i < inputs_; ++i) start += std::exchange(ends[i], start);
  for (std::int64_t output = 0; output < outputs_; ++output) {
    for (const Tap& tap : taps(output)) result.taps_[ends[tap.source]++] = {output, tap.weight};
  }
  return result;
}

void resample(const Tensor& out, const Tensor& x, const Filter& rows, const Filter& columns) {
  WEFT_DISPATCH(resample)(out, x, rows, columns);
}

void resample_channels_last(const Tensor& out, const Tensor& x, const Filter& rows,
                            const Filter& columns) {
  WEFT_DISPATCH(resample_channels_last)(out, x, rows, columns);
}

}  // namespace weft::cpu
#endif
