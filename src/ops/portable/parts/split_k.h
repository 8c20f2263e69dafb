// Split-K, for sums of many steps such as inner products. The steps are cut into slices, which run
// in parallel so that a small result still fills the device. They are also cut into passes, each a
// launch of its own, since a driver's watchdog ends or resets a kernel that runs for too long.

#pragma once

#include <cstdint>

#include <weft/tile/kernel.h>

#include "ops/portable/parts/epilogue.h"

namespace weft::portable {

/// The last three parameters of a kernel that `SplitK` launches have this type.
using Steps = tile::Scalar<std::int64_t>;

/// Plans and launches the passes of a split-K kernel.
class SplitK {
 public:
  /// `grid` has three axes, and a block for each tile of the result. Each sum has `steps` steps, of
  /// which a block takes at most `most_steps` in one launch.
  SplitK(const Shape& grid, std::int64_t steps, std::int64_t most_steps);

  /// Where the kernel keeps its sums: [slices, ...] for a `result` of [...]. That is the result
  /// itself unless there are several slices, or it would be rounded between passes.
  Tensor partials_for(const Tensor& result) const;

  /// Runs every pass, with the arguments of a `SplitKBlock` after the given ones.
  void launch(const tile::Kernel& kernel, tile::Arguments arguments) const;

  /// Sums the slices into `result`. It does nothing if `partials` is a view of `result`.
  static void reduce_partials(const Tensor& partials, const Tensor& result);

 private:
  Shape grid_;
  std::int64_t steps_;
  std::int64_t slices_;
  std::int64_t span_;  ///< The steps of one block in one pass.
};

/// Within a split-K kernel, the steps from `begin` to `end` that this block takes in this pass.
struct SplitKBlock {
  SplitKBlock(const tile::In& partials, const Steps& first, const Steps& span, const Steps& steps);

  /// What earlier passes left at these coordinates of the result, or 0.
  tile::Value earlier(const tile::Out& partials, tile::Values coordinates) const;
  void store(const tile::Out& partials, tile::Values coordinates, const tile::Value& value) const;
  /// Adds `value` to the partial sum. If there is a `finish`, the last pass applies it before
  /// storing.
  void add(const tile::Out& partials, const tile::Values& coordinates, const tile::Value& value,
           const Finish& finish = {}) const;

  tile::Value batch;  ///< Use it in place of block_id(2), which also counts the slices.
  tile::Value slice;
  tile::Value begin;
  tile::Value end;
  tile::Value resumes;  ///< Whether an earlier pass has run.
  tile::Value length;   ///< Of the whole sum.
};

}  // namespace weft::portable
