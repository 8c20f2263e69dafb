// A chunk of a's rows stays in the L2 cache, and is multiplied with one small block of b after
// another. b is a weight, which usually comes from main memory, so each block is prefetched while
// the one before it is multiplied.

#include "cpu/matmul/gemm_packed.h"

#include <algorithm>

#include <weft/threads.h>

#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// The depth is cut so that this many rows of a fit in the cache.
constexpr int64_t usual_chunk_rows = 128;
constexpr int64_t longest_packed_depth = 1536;
/// A task has at most this many columns, so that its results are still cached for the epilogue.
constexpr int64_t most_task_columns = 1024;
constexpr int64_t row_unit = 8;

class PackedTasks {
 public:
  PackedTasks(const PackedGemm& problem, const RowSource& a) : problem_(problem), a_(a) {
    const int64_t floats = resident_bytes() / static_cast<int64_t>(sizeof(float));
    const int64_t depth_limit = floats / std::min(problem.rows, usual_chunk_rows);
    depth_ = Split::at_most(problem.depth, 16, std::min(depth_limit, longest_packed_depth));
    const int64_t block_floats = floats / 4;
    // The panels of a block must follow each other in memory.
    const int64_t panels = depth_.parts > 1 ? 1 : block_floats / (problem.depth * width_);
    block_columns_ = std::max<int64_t>(panels, 1) * width_;
    stays_in_cache_ = problem.depth * problem.columns <= floats;
    chunk_rows_ = stays_in_cache_ ? 4 * strip_height : floats / depth_.largest();
    grid_.rows = {problem.rows, row_unit};
    grid_.columns = Split::at_most(problem.columns, width_, most_task_columns);
    grid_.share_among_threads(problem.depth, stays_in_cache_ ? 1 : weight_fetch_cost);
  }

  void run() const {
    parallel_for(grid_.tasks(), grid_.grain(problem_.depth), [&](int64_t begin, int64_t end) {
      const Scratch<float> workspace(
          a_.workspace_size(std::min(chunk_rows_, grid_.rows.largest())));
      for (int64_t position = begin; position < end; ++position) {
        const WorkGrid::Task task = grid_[position];
        const Split chunks = Split::at_most(task.rows.size, row_unit, chunk_rows_);
        for (int64_t chunk = 0; chunk < chunks.parts; ++chunk) {
          const Span rows{task.rows.begin + chunks[chunk].begin, chunks[chunk].size};
          multiply(a_.rows(rows, workspace.data()), rows, task.columns);
        }
      }
    });
  }

 private:
  /// A task's first block is not prefetched, so it is one panel.
  Span block_at(int64_t column, Span columns) const {
    const bool is_cold =
        column == columns.begin && !(stays_in_cache_ && problem_.rows > chunk_rows_);
    return {column, std::min(is_cold ? width_ : block_columns_, columns.end() - column)};
  }

  std::span<const float> block_of_b(int64_t part, Span block) const {
    return {problem_.panels + block.begin * problem_.depth + depth_[part].begin * width_,
            static_cast<std::size_t>(round_up(block.size, width_) * depth_[part].size)};
  }

  /// What to prefetch: the next block of b, or the next chunk of c if all of b is cached.
  std::span<const float> next_to_prefetch(Span rows, int64_t part, Span block, Span columns) const {
    if (stays_in_cache_ && problem_.rows > chunk_rows_) {
      if (block.begin > 0 || columns.size < problem_.c.row_stride) return {};
      const int64_t next_rows = std::min(rows.size, problem_.rows - rows.end());
      return {problem_.c.from(rows.end(), 0).data,
              static_cast<std::size_t>(next_rows * problem_.columns)};
    }
    if (block.end() < columns.end()) return block_of_b(part, block_at(block.end(), columns));
    if (part + 1 == depth_.parts) return {};
    return block_of_b(part + 1, block_at(columns.begin, columns));
  }

  void multiply(Matrix<const float> a, Span rows, Span columns) const {
    const Matrix<float> c = problem_.c.from(rows.begin, 0);
    const Matrix<const float> bias{problem_.bias, 0, 1};
    for (int64_t part = 0; part < depth_.parts; ++part) {
      for (Span block = block_at(columns.begin, columns); block.size > 0;
           block = block_at(block.end(), columns)) {
        const int64_t column = block.begin;
        const float* panels = block_of_b(part, block).data();
        multiply_panels<float>(
            {.rows = rows.size,
             .columns = block.size,
             .depth = depth_[part].size,
             .a = a.from(0, depth_[part].begin),
             .b = Panels<float>::packed(panels, problem_.depth),
             .c = c.from(0, column),
             .addend = (part == 0 ? bias : c.read_only()).from(0, column),
             .prefetch = next_to_prefetch(rows, part, block, columns),
             .bounds = bounds_ && part + 1 == depth_.parts ? &*bounds_ : nullptr});
      }
    }
    if (!problem_.epilogue || bounds_) return;
    problem_.epilogue->on_block(
        {rows.begin * problem_.columns + columns.begin, rows.size, columns.size, problem_.columns});
  }

  const PackedGemm& problem_;
  const RowSource& a_;
  std::optional<Bounds> bounds_ =
      problem_.epilogue ? problem_.epilogue->take_bounds() : std::nullopt;
  int64_t width_ = panel_width<float>();
  Split depth_;
  int64_t block_columns_ = 0;
  bool stays_in_cache_ = false;  // Whether all of b stays cached from one chunk of a to the next.
  int64_t chunk_rows_ = 0;
  WorkGrid grid_;
};

}  // namespace

int64_t MatrixRows::workspace_size(int64_t rows) const {
  return is_read_in_place() ? 0 : rows * scratch_stride<float>(depth_);
}

Matrix<const float> MatrixRows::rows(Span rows, float* workspace) const {
  const AnyMatrix from = matrix_.from(rows.begin, 0);
  if (is_read_in_place()) return from.as<float>();
  copy_matrix(from, rows.size, depth_, workspace, scratch_stride<float>(depth_));
  return {workspace, scratch_stride<float>(depth_)};
}

void gemm_packed(const PackedGemm& problem, const RowSource& a) { PackedTasks(problem, a).run(); }

void pack_all_panels(const AnyMatrix& from, int64_t rows, int64_t columns, float* to) {
  const int64_t width = panel_width<float>();
  const int64_t grain = grain_for_work(scalar_cost * static_cast<double>(rows));
  parallel_for(ceil_div(columns, width), grain, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * width;
    pack_panels(from.from(0, first), rows, std::min(end * width, columns) - first,
                to + first * rows);
  });
}

}  // namespace weft::cpu
