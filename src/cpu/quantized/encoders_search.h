// The search that all block encoders share. A group of elements is approximated as
//
//   scale * level + offset
//
// where each element picks the nearest level of a fixed grid. The error is a jagged function of the
// scale, so the search tries a spread of candidates and refits each by least squares. It then tries
// the neighbours of the best fit among the scales and offsets that the format can store.
//
// A SIMD lane is a candidate. No sum crosses lanes, so every processor gives the same bytes.

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace weft::cpu::encoders {

inline constexpr int lane_count = 4;
using Lanes [[gnu::vector_size(4 * lane_count)]] = float;

inline Lanes all_lanes(float value) { return Lanes{value, value, value, value}; }

inline Lanes load_lanes(const float* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

/// NaN, which a scale of zero makes of a zero, becomes `low`.
inline Lanes clamp_lanes(Lanes x, float low, float high) {
  const Lanes lows = all_lanes(low);
  const Lanes highs = all_lanes(high);
#if defined(__x86_64__)
  // With constant bounds, GCC makes four instructions of each comparison below.
  return __builtin_ia32_minps(__builtin_ia32_maxps(x, lows), highs);
#else
  x = x > lows ? x : lows;
  return x < highs ? x : highs;
#endif
}

/// The grid of the whole numbers from `Lowest` to `Highest`.
template <int Lowest, int Highest>
struct Integers {
  static constexpr float lowest = Lowest;
  static constexpr float highest = Highest;
  static constexpr int level_count = Highest - Lowest + 1;

  static Lanes nearest(Lanes x) {
    constexpr float no_fraction = 0x1.8p23F;  // A float of this size has no bits for one.
    return (clamp_lanes(x, lowest, highest) + no_fraction) - no_fraction;
  }
  static Lanes index_of_nearest(Lanes x) { return nearest(x) - lowest; }

  /// Where the candidates put the element of the largest magnitude: from a step beyond the lowest
  /// level inwards. A finer grid loses less by leaving levels unused, so it is searched further.
  static constexpr std::array<float, 16> anchors = [] {
    constexpr float spacing = 0.11F - 0.004F * lowest;
    constexpr int beyond = static_cast<int>(0.9F / spacing);
    std::array<float, 16> places = {};
    for (int i = 0; i < 16; ++i) places[i] = lowest + spacing * static_cast<float>(i - beyond);
    return places;
  }();
};

/// A grid of uneven steps. `Levels` is an ascending array.
template <const auto& Levels>
struct Table {
  static constexpr float lowest = Levels.front();
  static constexpr float highest = Levels.back();
  static constexpr int level_count = Levels.size();

  static Lanes nearest(Lanes x) {
    Lanes level = all_lanes(lowest);
    for (std::size_t i = 1; i < Levels.size(); ++i) {
      level += x > (Levels[i - 1] + Levels[i]) / 2 ? all_lanes(Levels[i] - Levels[i - 1]) : Lanes{};
    }
    return level;
  }
  static Lanes index_of_nearest(Lanes x) {
    Lanes index = {};
    for (std::size_t i = 1; i < Levels.size(); ++i) {
      index += x > (Levels[i - 1] + Levels[i]) / 2 ? all_lanes(1) : Lanes{};
    }
    return index;
  }

  /// The two ends of the grid differ, so the element of the largest magnitude is tried near both.
  static constexpr std::array<float, 16> anchors = [] {
    std::array<float, 16> places = {};
    for (int i = 0; i < 16; ++i) {
      places[i] = (i < 8 ? lowest : highest) * (1.08F - 0.04F * static_cast<float>(i % 8));
    }
    return places;
  }();
};

enum class Offset : std::uint8_t { none, any, not_positive };

/// What a format can store of a scale or an offset: `unit` times a whole number in a range.
struct Multiples {
  float unit = 0;
  float lowest = 0;
  float highest = 0;

  /// Four consecutive multipliers, starting `first` from the one just below `value`.
  Lanes around(float value, int first) const {
    const float below = unit == 0 ? 0 : std::floor(std::clamp(value / unit, lowest, highest));
    return clamp_lanes(below + static_cast<float>(first) + Lanes{0, 1, 2, 3}, lowest, highest);
  }
};

struct Fit {
  float scale = 0;
  float offset = 0;
};

/// One fit in each lane.
struct Fits {
  Lanes scale = {};
  Lanes offset = {};
  Lanes error = all_lanes(std::numeric_limits<float>::infinity());

  void keep_better(const Fits& other) {
    const auto is_better = other.error < error;
    scale = is_better ? other.scale : scale;
    offset = is_better ? other.offset : offset;
    error = is_better ? other.error : error;
  }

  Fit best() const {
    int chosen = 0;
    for (int lane = 1; lane < lane_count; ++lane) {
      if (error[lane] < error[chosen]) chosen = lane;
    }
    return {scale[chosen], offset[chosen]};
  }
};

/// `Size` elements that share a scale, and an offset if the format has them.
template <class Grid, Offset Kind, int Size>
class Group {
 public:
  /// The search minimizes a squared error in which large elements count for more, so that it is
  /// slower to clip the outliers that a network may rely on.
  explicit Group(const float* values) : values_(values), low_(values[0]), high_(values[0]) {
    float magnitudes = std::numeric_limits<float>::min();
    for (int i = 0; i < Size; ++i) {
      magnitudes += std::fabs(values[i]);
      low_ = std::min(low_, values[i]);
      high_ = std::max(high_, values[i]);
    }
    // An element of twice the mean magnitude counts double.
    for (int i = 0; i < Size; ++i) {
      importance_[i] = 1 + std::fabs(values[i]) / magnitudes * (0.5F * Size);
    }
    for (const float importance : importance_) total_importance_ += importance;
  }

  float extreme() const { return -low_ > high_ ? low_ : high_; }

  /// The fit that puts the extreme elements on the ends of the grid.
  Fit full_range() const {
    if (Kind == Offset::none) return {extreme() / Grid::lowest};
    return {(high_ - low_) / Grid::highest, low_};
  }

  /// The best scale and offset that the search finds, if any float could be stored.
  Fit fit() const {
    Fits fits;
    if constexpr (Kind == Offset::none) {
      for (std::size_t i = 0; i < Grid::anchors.size(); i += lane_count) {
        fits.keep_better(refit(extreme() / load_lanes(&Grid::anchors[i]), Lanes{}));
      }
    } else {
      // How many steps the smallest and the largest element lie beyond their ends of the grid.
      const Lanes overhangs = {-0.45F, -0.15F, 0.15F, 0.45F};
      const float low = Kind == Offset::any ? low_ : std::min(low_, 0.0F);
      for (int i = 0; i < lane_count; ++i) {
        const Lanes scale = (high_ - low) / (Grid::highest + overhangs[i] + overhangs);
        fits.keep_better(refit(scale, low + overhangs * scale));
      }
    }
    fits.keep_better(refit(fits.scale, fits.offset));
    return fits.best();
  }

  /// The multipliers of the best scale and offset that can be stored, among those near `ideal`.
  Fit multipliers(Fit ideal, const Multiples& scales, const Multiples& offsets) const {
    Fits fits;
    const auto attempt = [&](Lanes scale, Lanes offset) {
      fits.keep_better({scale, offset, error(scale * scales.unit, offset * offsets.unit)});
    };
    if constexpr (Kind == Offset::none) {
      for (const int first : {-3, 1}) attempt(scales.around(ideal.scale, first), Lanes{});
    } else {
      const Lanes near_scale = scales.around(ideal.scale, -1);
      const Lanes near_offset = offsets.around(ideal.offset, -1);
      for (int i = 0; i < lane_count; ++i) attempt(near_scale, all_lanes(near_offset[i]));
    }
    return fits.best();
  }

  Lanes error(Lanes scale, Lanes offset) const { return measure(scale, offset).squared_error; }

  /// Writes the position in the grid of each element's level.
  void write_codes(Fit stored, std::uint8_t* codes) const {
    for (int i = 0; i < Size; i += lane_count) {
      const Lanes index =
          Grid::index_of_nearest((load_lanes(values_ + i) - stored.offset) / stored.scale);
      for (int j = 0; j < lane_count; ++j) codes[i + j] = static_cast<std::uint8_t>(index[j]);
    }
  }

 private:
  /// Weighted sums over the elements, each at its nearest level.
  struct Sums {
    Lanes squared_error = {};
    Lanes error = {};
    Lanes error_by_level = {};
    Lanes level = {};
    Lanes squared_level = {};
  };

  /// It is inlined, so that each caller pays only for the sums that it reads.
  [[gnu::always_inline]] Sums measure(Lanes scale, Lanes offset) const {
    const Lanes inverse = 1 / scale;
    Sums sums;
    for (int i = 0; i < Size; ++i) {
      const Lanes x = Kind == Offset::none ? all_lanes(values_[i]) : values_[i] - offset;
      const Lanes level = Grid::nearest(x * inverse);
      const Lanes residual = x - level * scale;
      const Lanes weighted_residual = importance_[i] * residual;
      const Lanes weighted_level = importance_[i] * level;
      sums.squared_error += weighted_residual * residual;
      sums.error += weighted_residual;
      sums.error_by_level += weighted_residual * level;
      sums.level += weighted_level;
      sums.squared_level += weighted_level * level;
    }
    return sums;
  }

  /// The least-squares fit to the levels that a candidate picks. It is solved as a correction to
  /// the candidate, since the small error of a fine grid would be lost among sums of whole values.
  Fits refit(Lanes scale, Lanes offset) const {
    const Sums sums = measure(scale, offset);
    Lanes shift = {};
    Lanes correlation = sums.error_by_level;
    Lanes remaining = sums.squared_error;
    if constexpr (Kind != Offset::none) {
      // The determinant is zero if all elements have one level. The scale alone fits those.
      const Lanes product = sums.squared_level * total_importance_;
      const Lanes determinant = product - sums.level * sums.level;
      const Lanes numerator = sums.squared_level * sums.error - sums.level * correlation;
      shift = determinant > 1e-5F * product ? numerator / determinant : Lanes{};
      if constexpr (Kind == Offset::not_positive) shift = shift < -offset ? shift : -offset;
      correlation -= shift * sums.level;
      remaining += shift * (shift * total_importance_ - 2 * sums.error);
    }
    const Lanes stretch = sums.squared_level > 0 ? correlation / sums.squared_level : Lanes{};
    return {scale + stretch, offset + shift, remaining - stretch * correlation};
  }

  const float* values_;
  float low_;
  float high_;
  std::array<float, Size> importance_;
  float total_importance_ = 0;
};

}  // namespace weft::cpu::encoders
