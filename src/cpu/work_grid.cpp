#include "cpu/work_grid.h"

#include <unistd.h>

#include <weft/threads.h>

namespace weft::cpu {
namespace {

/// Fetching a row costs about as much as computing so many columns of it.
constexpr int64_t row_overhead = 4;
/// Threads differ in speed, so the last one finishes about this share of a task late.
constexpr double straggling = 0.1;
/// With so many tasks each, threads even out by themselves.
constexpr int64_t ample_tasks_per_thread = 8;

int64_t find_l2_bytes() {
  constexpr int64_t least = int64_t{256} << 10;
  constexpr int64_t most = int64_t{2} << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) {
    return std::clamp(bytes, least, most);
  }
#endif
  return 2 * least;
}

/// The next finer split of an axis whose largest part is smaller.
void cut_finer(Split& split) {
  split.parts = ceil_div(split.units(), split.largest() / split.unit - 1);
}

}  // namespace

int64_t resident_bytes() {
  static const int64_t bytes = find_l2_bytes() / 2;
  return bytes;
}

void WorkGrid::share_among_threads(int64_t depth, int64_t packing) {
  const int64_t threads = num_threads();
  if (threads == 1) return;
  const auto duration = [&](const WorkGrid& grid) {
    const auto rounds = static_cast<double>(ceil_div(grid.tasks(), threads));
    const int64_t cost = (grid.rows.largest() + packing) * (grid.columns.largest() + row_overhead);
    return (rounds + straggling) * static_cast<double>(cost);
  };

  // Each step cuts the axis that loses less by it.
  WorkGrid grid = *this;
  while (grid.grain(depth) == 1 && grid.tasks() < ample_tasks_per_thread * threads) {
    const int64_t height = grid.rows.largest();
    const int64_t width = grid.columns.largest();
    const bool may_cut_rows = height > rows.unit;
    const bool may_cut_columns = width > columns.unit;
    if (!may_cut_rows && !may_cut_columns) break;
    const bool rows_lose_less = height * row_overhead > width * packing;
    cut_finer(may_cut_rows && (rows_lose_less || !may_cut_columns) ? grid.rows : grid.columns);
    if (duration(grid) < duration(*this)) *this = grid;
  }
}

}  // namespace weft::cpu
