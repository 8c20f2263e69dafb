// How products are cut into tasks for threads and into blocks for the cache.

#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// Multiply-adds that are worth another thread: a few microseconds of them.
inline constexpr int64_t least_task_work = int64_t{1} << 17;

/// Copying one element without SIMD takes as long as this many multiply-adds.
inline constexpr double scalar_cost = 16;

/// Starting a row of a task costs about as much as computing this many of its columns.
inline constexpr int64_t row_overhead = 4;

/// Fetching a column of packed weights from memory costs about as much as multiplying it with this
/// many rows.
inline constexpr int64_t weight_fetch_cost = 8;

/// The grain for parallel_for when each item costs `work` multiply-adds.
constexpr int64_t grain_for_work(double work) {
  return work >= least_task_work ? 1 : static_cast<int64_t>(least_task_work / std::max(work, 1.0));
}

/// The size of a packed block that stays in the L2 cache while other data passes through.
int64_t resident_bytes();

/// The longest depth for which a register tile's rows of the left operand stay in the L1 cache.
int64_t depth_block();

struct Span {
  int64_t begin = 0;
  int64_t size = 0;

  int64_t end() const { return begin + size; }
};

/// An axis cut into parts that are multiples of `unit`, and differ by one unit at most.
struct Split {
  int64_t size = 0;
  int64_t unit = 1;
  int64_t parts = 1;

  /// The fewest parts of at most `limit`, or of one unit if that is more.
  static Split at_most(int64_t size, int64_t unit, int64_t limit) {
    return {size, unit, ceil_div(ceil_div(size, unit), std::max<int64_t>(1, limit / unit))};
  }

  int64_t units() const { return ceil_div(size, unit); }
  /// The largest part, in whole units.
  int64_t largest() const { return ceil_div(units(), parts) * unit; }

  Span operator[](int64_t part) const {
    if (parts == 1) return {0, size};
    const int64_t least = units() / parts;
    const int64_t longer = units() % parts;
    const int64_t begin = (part * least + std::min(part, longer)) * unit;
    return {begin, std::min(size - begin, (part < longer ? least + 1 : least) * unit)};
  }
};

/// The tasks for `count` results of [rows, columns].
struct WorkGrid {
  int64_t count = 1;
  Split rows = {};
  Split columns = {};

  struct Task {
    int64_t index = 0;
    Span rows = {};
    Span columns = {};
  };

  int64_t tasks() const { return count * rows.parts * columns.parts; }

  /// Neighbouring tasks share their rows, which are the operand that is read without packing.
  Task operator[](int64_t task) const {
    const int64_t row_task = task / columns.parts;
    return {row_task / rows.parts, rows[row_task % rows.parts], columns[task % columns.parts]};
  }

  /// Splits rows and columns further, as long as that shortens the estimated time on the available
  /// threads. A task costs `depth` multiply-adds for each element. Packing a column costs as much
  /// as `packing` more rows, and starting a row as much as `fetching` more columns.
  void share_among_threads(int64_t depth, int64_t packing, int64_t fetching = row_overhead);

  /// The grain for parallel_for over the tasks.
  int64_t grain(int64_t depth) const {
    return grain_for_work(static_cast<double>(rows.largest() * columns.largest()) *
                          static_cast<double>(depth));
  }
};

}  // namespace weft::cpu
