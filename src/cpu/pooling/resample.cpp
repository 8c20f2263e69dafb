// A task makes a band of output rows. It filters the input rows under the band along their length,
// into lines that stay in the cache, and then sums those lines on whole vectors.
//
// Filtering along a row needs no gather instruction: neighbouring outputs read neighbouring inputs,
// so a vector of outputs is a few steps of "load a window, shuffle it, multiply and add". The steps
// are worked out once per call, and each is applied to several rows at a time.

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

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t rows_at_once = 4;
// Working out the steps costs as much as filtering this many rows without them.
constexpr std::int64_t least_rows_for_steps = 16;
// A band has about this many elements, unless that would be too few rows to be worth its edges.
constexpr std::int64_t band_size = 8192;
constexpr std::int64_t least_band_rows = 8;

/// A filter, as steps on vectors.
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

  /// The length of a filtered line, which is whole vectors.
  std::int64_t pitch() const { return round_up(filter_.outputs(), lanes); }

  /// Filters the chosen rows of a plane. `lines` must have room for a multiple of `rows_at_once`.
  void apply(T* lines, const T* plane, std::span<const std::int64_t> chosen) const {
    if (ends_.empty()) return apply_taps(lines, plane, chosen);
    const std::int64_t count = std::ssize(chosen);
    for (std::int64_t row = 0; row < count; row += rows_at_once) {
      const T* group[rows_at_once];
      for (std::int64_t i = 0; i < rows_at_once; ++i) {
        group[i] = plane + chosen[std::min(row + i, count - 1)] * width_;
      }
      if (width_ >= lanes) {
        apply_to_group<false>(lines + row * pitch(), group);
      } else {
        apply_to_group<true>(lines + row * pitch(), group);
      }
    }
  }

 private:
  /// Lane i gains `weights[i] * row[offset + picks[i]]`. One without weight takes no part, so that
  /// an infinity that it happens to pick does not become NaN.
  struct Step {
    hwy::MakeSigned<T> picks[lanes];
    T weights[lanes];
    std::int64_t offset;
  };

  /// Takes the next tap of each lane that one window can serve. False if none is left.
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

  void apply_taps(T* lines, const T* plane, std::span<const std::int64_t> chosen) const {
    for (const std::int64_t number : chosen) {
      const T* row = plane + number * width_;
      for (std::int64_t i = 0; i < filter_.outputs(); ++i) {
        T sum = 0;
        for (const Tap& tap : filter_.taps(i)) sum += row[tap.source] * static_cast<T>(tap.weight);
        lines[i] = sum;
      }
      std::fill(lines + filter_.outputs(), lines + pitch(), 0);
      lines += pitch();
    }
  }

  template <bool Narrow>
  HWY_INLINE void apply_to_group(T* lines, const T* const* rows) const {
    const D d;
    const std::int64_t line_pitch = pitch();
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
      for (std::int64_t i = 0; i < rows_at_once; ++i) hn::Store(sums[i], d, lines + i * line_pitch);
      lines += lanes;
    }
  }

  const Filter& filter_;
  std::int64_t width_;
  std::vector<Step> steps_;
  std::vector<std::size_t> ends_;  // Of the steps of each vector of outputs.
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

/// The weighted sum of each tap's `line(tap)`.
template <class T, class Line>
HWY_INLINE void sum_lines(T* out, std::int64_t width, std::span<const Tap> taps, const Line& line) {
  const hn::ScalableTag<T> d;
  const auto weight = [&](const Tap& tap)
                          HWY_ATTR { return hn::Set(d, static_cast<T>(tap.weight)); };
  if (taps.size() == 2) {
    const T* upper = line(taps[0]);
    const T* lower = line(taps[1]);
    const auto upper_weight = weight(taps[0]);
    const auto lower_weight = weight(taps[1]);
    store_row(out, width, [&](std::int64_t i) HWY_ATTR {
      return hn::MulAdd(hn::LoadU(d, lower + i), lower_weight,
                        hn::Mul(hn::LoadU(d, upper + i), upper_weight));
    });
  } else {
    store_row(out, width, [&](std::int64_t i) HWY_ATTR {
      auto sum = hn::Zero(d);
      for (const Tap& tap : taps) sum = hn::MulAdd(hn::LoadU(d, line(tap) + i), weight(tap), sum);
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

/// Output rows, and the stretch of the sources that they read.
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

  T* const results = out.data<T>();
  const T* const input = x.data<const T>();
  const std::int64_t width = columns.outputs();
  const std::int64_t tasks = out.numel() / (rows.outputs() * width) * std::ssize(bands);
  const auto run_tasks = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    const Scratch<T> lines(checked_mul(round_up(most_sources, rows_at_once), pitch));
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t plane = task / std::ssize(bands);
      const Band band = bands[task % std::ssize(bands)];
      across.apply(lines.data(), input + plane * rows.inputs() * columns.inputs(),
                   std::span(sources.rows.data() + band.first_source, band.sources));
      const auto line = [&](const Tap& tap) {
        return &lines[(sources.places[tap.source] - band.first_source) * pitch];
      };
      for (std::int64_t row = band.begin; row < band.end; ++row) {
        sum_lines(results + (plane * rows.outputs() + row) * width, width, rows.taps(row), line);
      }
    }
  };
  parallel_for(tasks, grain_for(std::max(out.numel(), x.numel()) / tasks), run_tasks);
}

}  // namespace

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
  // A counting sort, in which the end of each input's taps moves up from their start.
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

}  // namespace weft::cpu
#endif
