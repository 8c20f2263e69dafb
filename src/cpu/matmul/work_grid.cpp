#include "cpu/matmul/work_grid.h"

#include <weft/threads.h>

#include "core/fork.h"
#include "core/os/machine.h"

namespace weft::cpu {
namespace {

/// Threads differ in speed, so the last one finishes about this share of a task late.
constexpr double straggling = 0.1;
/// With so many tasks each, threads even out by themselves.
constexpr int64_t ample_tasks_per_thread = 8;

/// The size of the data cache of this level, or `usual` if the system does not tell it.
int64_t find_cache_bytes(int level, int64_t usual) {
  const int64_t bytes = os::data_cache_bytes(level);
  // A cache that is far larger is shared by several cores.
  return bytes > 0 ? std::clamp(bytes, usual / 2, usual * 4) : usual;
}

/// The next finer split of an axis whose largest part is smaller.
void cut_finer(Split& split) {
  split.parts = ceil_div(split.units(), split.largest() / split.unit - 1);
}

}  // namespace

int64_t resident_bytes() {
  return made_once([] { return find_cache_bytes(2, 512 << 10) / 2; });
}

int64_t depth_block() {
  constexpr int64_t bytes_per_step = 80;  // Eight floats of a, and room for b and c to pass.
  return made_once([] { return find_cache_bytes(1, 32 << 10) / bytes_per_step / 16 * 16; });
}

void WorkGrid::share_among_threads(int64_t depth, int64_t packing, int64_t fetching) {
  const int64_t threads = num_threads();
  if (threads == 1) return;
  const auto duration = [&](const WorkGrid& grid) {
    const auto rounds = static_cast<double>(ceil_div(grid.tasks(), threads));
    const int64_t cost = (grid.rows.largest() + packing) * (grid.columns.largest() + fetching);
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
    const bool rows_lose_less = height * fetching > width * packing;
    cut_finer(may_cut_rows && (rows_lose_less || !may_cut_columns) ? grid.rows : grid.columns);
    if (duration(grid) < duration(*this)) *this = grid;
  }
}

}  // namespace weft::cpu
