// A window's winner, its argmax, is its last NaN, or else its first largest element. It is found by
// a second max reduction, over integer scores. A NaN scores its position in the plane. An element
// that equals the window's maximum scores the bitwise complement of its position, which is
// negative, and larger for earlier positions.

#include "ops/portable/max_pool.h"

#include <algorithm>

#include <weft/tile.h>

#include "core/immortal.h"
#include "core/tensor_impl.h"
#include "ops/portable/parts/window_kernel.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Value;

constexpr int axis_numbers = 4;

/// The axis for a loop over the inputs of one window. A window may be larger than the input, so its
/// taps are limited to those that fit.
WindowAxis over_inputs(const cpu::PoolWindows& axis) {
  return {std::min(axis.kernel, ceil_div(axis.input, axis.dilation)),
          {axis.stride, axis.padding, axis.dilation, axis.extent()}};
}

/// The positions that a window covers along an axis that `over_inputs` described.
class PoolTaps {
 public:
  explicit PoolTaps(const WindowBlock::Axis& axis)
      : first_(axis.position * axis.numbers[0] - axis.numbers[1]),
        dilation_(axis.numbers[2]),
        end_(first_ + axis.numbers[3]) {
    first_ += (dilation_ - 1 - minimum(first_, 0)) / dilation_ * dilation_;
  }

  /// Negative past the window's end.
  Value position(const Value& tap) const {
    const Value at = first_ + tap * dilation_;
    return where(at < end_, at, -1);
  }

 private:
  Value first_;
  Value dilation_;
  Value end_;
};

/// The axis for a loop over the windows that cover one input.
WindowAxis over_windows(const cpu::PoolWindows& axis) {
  return {std::min(axis.count, ceil_div(axis.extent(), axis.stride)),
          {axis.stride, axis.padding, axis.count, axis.input}};
}

/// The last window that may cover a position, along an axis that `over_windows` described.
Value last_window(const WindowBlock::Axis& axis) {
  return minimum((axis.position + axis.numbers[1]) / axis.numbers[0], axis.numbers[2] - 1);
}

Value no_score() { return fold_identity(WindowFold::max, DType::i64); }
Value position_in_score(const Value& score) { return where(score < 0, ~score, score); }

void find_maxima(const WindowBlock& block) {
  const In& x = block.in[0];
  const PoolTaps rows(block.row);
  const PoolTaps columns(block.column);
  block.fold([&](const Value& row_tap) {
    return [&, row = rows.position(row_tap)](const Value& column_tap) {
      return x.gather({block.plane, row, columns.position(column_tap)},
                      fold_identity(WindowFold::max, x.tile_dtype()));
    };
  });
}

void find_scores(const WindowBlock& block) {
  const In& x = block.in[0];
  const Value largest =
      block.in[1].gather({block.plane, block.row.position, block.column.position});
  const PoolTaps rows(block.row);
  const PoolTaps columns(block.column);
  block.fold([&](const Value& row_tap) {
    return [&, row = rows.position(row_tap)](const Value& column_tap) {
      const Value column = columns.position(column_tap);
      const Value is_inside = (row >= 0) & (row < x.size(1)) & (column >= 0) & (column < x.size(2));
      const Value value = x.gather({block.plane, row, column});
      const Value position = row * x.size(2) + column;
      return where(isnan(value), position,
                   where(is_inside & (value == largest), ~position, no_score()));
    };
  });
}

void sum_won_values(const WindowBlock& block) {
  const Value position = block.row.position * block.column.numbers[3] + block.column.position;
  const Value last_row = last_window(block.row);
  const Value last_column = last_window(block.column);
  block.fold([&](const Value& row_tap) {
    return [&, row = last_row - row_tap](const Value& column_tap) {
      const tile::Values window{block.plane, row, last_column - column_tap};
      const Value winner = position_in_score(block.in[0].gather(window, no_score()));
      return where(winner == position, block.in[1].gather(window), 0);
    };
  });
}

void read_winner(const WindowBlock& block) {
  const In& values = block.in[1];
  const Value winner = position_in_score(
      block.in[0].gather({block.plane, block.row.position, block.column.position}));
  const Value value =
      values.gather({block.plane, winner / values.size(2), winner % values.size(2)});
  block.fold(
      [&](const Value& /*row_tap*/) { return [&](const Value& /*column_tap*/) { return value; }; });
}

/// The winning score of each window. `shape` has one element for each.
Tensor winning_scores(const Tensor& x, const Shape& shape, const cpu::PlaneWindows& windows) {
  static const Immortal<WindowKernel> kernel("max_pool_winners", WindowFold::max, 2, axis_numbers,
                                             find_scores);
  const Tensor maxima = allocate_tensor({x.dtype(), shape, x.device()});
  portable::max_pool(maxima, x, windows);
  Tensor scores = allocate_tensor({DType::i64, shape, x.device()});
  kernel->launch(scores, {x, maxima}, over_inputs(windows.rows), over_inputs(windows.columns));
  return scores;
}

}  // namespace

void max_pool(const Tensor& out, const Tensor& x, const cpu::PlaneWindows& windows) {
  static const Immortal<WindowKernel> kernel("max_pool", WindowFold::max, 1, axis_numbers,
                                             find_maxima);
  kernel->launch(out, {x}, over_inputs(windows.rows), over_inputs(windows.columns));
}

void send_to_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                     const cpu::PlaneWindows& windows) {
  static const Immortal<WindowKernel> kernel("max_pool_backward", WindowFold::sum, 2, axis_numbers,
                                             sum_won_values);
  kernel->launch(out, {winning_scores(x, values.shape(), windows), values},
                 over_windows(windows.rows), over_windows(windows.columns));
}

void take_from_winners(const Tensor& out, const Tensor& x, const Tensor& values,
                       const cpu::PlaneWindows& windows) {
  static const Immortal<WindowKernel> kernel("max_pool_double_backward", WindowFold::sum, 2, 0,
                                             read_winner);
  kernel->launch(out, {winning_scores(x, out.shape(), windows), values}, {1, {}}, {1, {}});
}

}  // namespace weft::portable
