// The result is cut into a grid of independent tasks. For each block of the depth, a task packs its
// columns of b into panels that stay in the L2 cache, and calls the micro-kernel on them with its
// rows of a.
//
// Only b has to be packed, so it pays to make the smaller operand b. For a linear layer that means
// computing the transposed result: the weights are then read once, in place, and the activations
// are packed.

#include "cpu/matmul/gemm_blocked.h"

#include <algorithm>

#include <weft/threads.h>

#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// Few columns leave room in L2 for more depth, and longer rows stream better from memory.
constexpr int64_t longest_depth_block = 2048;
constexpr int64_t usual_block_elements = 32 << 10;
/// With few rows, the time goes into reading b. A shallow, wide block reads it in longer runs.
constexpr int64_t few_rows = 32;
constexpr int64_t flat_depth_block = 64;
/// Rows that are copied from a, or written to c, in one go.
constexpr int64_t gemm_chunk_rows = 4 * strip_height;
/// Limits the buffer for sums that cannot be accumulated in c itself.
constexpr int64_t most_staged_rows = 8 * gemm_chunk_rows;
/// A row-major b of this size stays in L1, so packing it would gain nothing.
constexpr int64_t in_place_bytes = 16 << 10;
/// A transposed a is copied once for all tasks if at least this many would each copy it, and if it
/// takes at most `most_shared_bytes`.
constexpr int64_t least_sharing_blocks = 3;
constexpr int64_t most_shared_bytes = 8 << 20;
constexpr int64_t transposed_depth = 256;
/// False sharing: where two threads write into one row of c, each one's hardware prefetcher takes
/// cache lines from the other. That costs about this many multiply-adds per row.
constexpr int64_t false_sharing_cost = 6000;

// What moving one element costs, in multiply-adds of a whole vector.
constexpr double copy_cost = 0.4;
constexpr double transpose_cost = 0.8;
constexpr double gather_cost = 3;

double packing_cost(const AnyMatrix& matrix) {
  if (matrix.column_stride == 1) return copy_cost;
  return matrix.row_stride == 1 ? transpose_cost : gather_cost;
}

template <class T>
bool can_read_in_place(const AnyMatrix& a) {
  return a.dtype == dtype_of<T> && a.column_stride == 1;
}

template <class T>
double estimate_cost(int64_t rows, int64_t columns, int64_t depth, const AnyMatrix& a,
                     const AnyMatrix& b) {
  const int64_t vectors = ceil_div(columns, vector_lanes<T>());
  const double a_cost = can_read_in_place<T>(a) ? 0 : packing_cost(a);
  const double per_step = static_cast<double>(rows) * (static_cast<double>(vectors) + a_cost) +
                          static_cast<double>(columns) * packing_cost(b);
  return per_step * static_cast<double>(depth);
}

template <class T>
bool is_cheaper_transposed(const Gemm& problem) {
  const AnyMatrix& a = problem.a.first;
  const AnyMatrix& b = problem.b.first;
  const int64_t columns = std::max(problem.columns, problem.whole_columns);
  const double storing = 2 * transpose_cost * static_cast<double>(problem.rows * columns);
  return storing + estimate_cost<T>(columns, problem.rows, problem.depth, b.transposed(),
                                    a.transposed()) <
         estimate_cost<T>(problem.rows, columns, problem.depth, a, b);
}

template <class T>
class BlockedGemm {
 public:
  BlockedGemm(const Gemm& problem, bool transposed)
      : problem_(problem),
        transposed_(transposed),
        staged_(transposed || problem.c_dtype != dtype_of<T>),
        a_(transposed ? problem.b.transposed() : problem.a),
        b_(transposed ? problem.a.transposed() : problem.b) {
    const int64_t rows = transposed ? problem.columns : problem.rows;
    const int64_t columns = transposed ? problem.rows : problem.columns;
    const bool flat = rows <= few_rows && b_.first.column_stride == 1 && columns > few_rows;
    const int64_t width = transposed ? columns : std::max(columns, problem.whole_columns);
    const int64_t depth_limit =
        flat ? flat_depth_block
             : std::clamp(usual_block_elements / width, depth_block(), longest_depth_block);
    depth_ = Split::at_most(problem.depth, 64 / sizeof(T), depth_limit);

    const int64_t column_bytes = depth_.largest() * static_cast<int64_t>(sizeof(T));
    const int64_t column_limit = std::min(resident_bytes() / column_bytes, longest_depth_block);
    grid_.count = count_matrices(problem.batch);
    grid_.rows = Split::at_most(rows, strip_height / 2, staged_ ? most_staged_rows : 2 * rows);
    grid_.columns = Split::at_most(columns, panel_width<T>(), column_limit);
    const int64_t sharing = false_sharing_cost / problem.depth;
    grid_.share_among_threads(problem.depth, strip_height / 4 + (transposed ? sharing : 0),
                              row_overhead + (transposed ? 0 : sharing));
  }

  void run() {
    const Scratch<T> shared_rows = share_rows();
    parallel_for(grid_.tasks(), grid_.grain(problem_.depth), [&](int64_t begin, int64_t end) {
      const int64_t width = grid_.columns.largest();
      const int64_t chunk = std::min(gemm_chunk_rows, grid_.rows.size);
      const int64_t sum_rows = depth_.parts > 1 ? grid_.rows.largest() : chunk;
      const int64_t panels_size = depth_.largest() * width;
      const int64_t sums_size = staged_ ? sum_rows * scratch_stride<T>(width) : 0;
      const int64_t rows_size =
          can_read_in_place<T>(a_.first) ? 0 : chunk * scratch_stride<T>(depth_.largest());
      Scratch<T> memory(panels_size + sums_size + rows_size);
      T* sums = memory.data() + panels_size;
      for (int64_t task = begin; task < end; ++task) {
        run_task(grid_[task], {memory.data(), sums, sums + sums_size});
      }
    });
  }

 private:
  struct Workspace {
    T* panels;
    T* sums;
    T* rows;
  };

  /// Copies a small transposed `a` to row-major order once, so that not every block of columns has
  /// to.
  Scratch<T> share_rows() {
    const int64_t rows = grid_.rows.size;
    const int64_t stride = scratch_stride<T>(problem_.depth);
    if (a_.first.dtype != dtype_of<T> || can_read_in_place<T>(a_.first) || grid_.count > 1 ||
        grid_.columns.parts < least_sharing_blocks ||
        rows * stride * static_cast<int64_t>(sizeof(T)) > most_shared_bytes) {
      return {};
    }
    Scratch<T> shared(rows * stride);
    const AnyMatrix a = a_.at(problem_.batch, 0);
    const Split chunks = Split::at_most(rows, 16, 32);
    parallel_for(
        chunks.parts, grain_for_work(scalar_cost * static_cast<double>(chunks.largest() * stride)),
        [&](int64_t begin, int64_t end) {
          for (int64_t part = begin; part < end; ++part) {
            const auto [row, count] = chunks[part];
            for (int64_t k = 0; k < problem_.depth; k += transposed_depth) {
              copy_matrix(a.from(row, k), count, std::min(transposed_depth, problem_.depth - k),
                          &shared[row * stride + k], stride);
            }
          }
        });
    a_.first = any_matrix(shared.data(), stride);
    return shared;
  }

  static Panels<T> prepare_panels(AnyMatrix b, Span depths, Span of_columns, T* workspace) {
    const auto [k, depth] = depths;
    const auto [column, columns] = of_columns;
    b = b.from(k, column);
    if (can_read_in_place<T>(b) && columns % vector_lanes<T>() == 0 &&
        depth * b.row_stride * size_of(b.dtype) <= in_place_bytes) {
      return Panels<T>::in_place(b.as<T>().data, b.row_stride);
    }
    pack_panels(b, depth, columns, workspace);
    return Panels<T>::packed(workspace, depth);
  }

  static Matrix<const T> prepare_rows(const AnyMatrix& a, int64_t rows, int64_t depth,
                                      T* workspace) {
    if (can_read_in_place<T>(a)) return a.as<T>();
    copy_matrix(a, rows, depth, workspace, scratch_stride<T>(depth));
    return {workspace, scratch_stride<T>(depth)};
  }

  void run_task(const WorkGrid::Task& task, const Workspace& workspace) const {
    const AnyMatrix a = a_.at(problem_.batch, task.index);
    const AnyMatrix b = b_.at(problem_.batch, task.index);
    const int64_t column = task.columns.begin;
    const int64_t columns = task.columns.size;
    const int64_t c_offset = task.index * problem_.rows * problem_.columns;
    Matrix<const T> bias{static_cast<const T*>(problem_.bias), 0, 1};
    if (transposed_) bias = bias.transposed();
    const int64_t chunk =
        staged_ || problem_.epilogue || !can_read_in_place<T>(a) ? gemm_chunk_rows : task.rows.size;

    for (int64_t part = 0; part < depth_.parts; ++part) {
      const auto [k, depth] = depth_[part];
      const Panels<T> panels = prepare_panels(b, depth_[part], task.columns, workspace.panels);
      for (int64_t row = task.rows.begin; row < task.rows.end(); row += chunk) {
        const int64_t rows = std::min(chunk, task.rows.end() - row);
        Matrix<T> sums{workspace.sums, scratch_stride<T>(columns)};
        if (!staged_) {
          sums = Matrix<T>{static_cast<T*>(problem_.c) + c_offset, problem_.columns};
          sums = sums.from(row, column);
        } else if (depth_.parts > 1) {
          sums = sums.from(row - task.rows.begin, 0);
        }
        multiply_panels<T>({.rows = rows,
                            .columns = columns,
                            .depth = depth,
                            .a = prepare_rows(a.from(row, k), rows, depth, workspace.rows),
                            .b = panels,
                            .c = sums,
                            .addend = part == 0 ? bias.from(row, column) : sums.read_only(),
                            .has_bf16_pairs = problem_.has_bf16_pairs});
        if (part + 1 == depth_.parts) finish(sums.read_only(), {row, rows}, task.columns, c_offset);
      }
    }
  }

  void finish(Matrix<const T> sums, Span rows, Span columns, int64_t c_offset) const {
    if (transposed_) {
      sums = sums.transposed();
      std::swap(rows, columns);
    }
    const int64_t first = c_offset + rows.begin * problem_.columns + columns.begin;
    if (staged_) {
      store_matrix(sums, rows.size, columns.size, problem_.c, problem_.c_dtype, first,
                   problem_.columns);
    }
    if (problem_.epilogue) {
      problem_.epilogue->on_block({first, rows.size, columns.size, problem_.columns});
    }
  }

  const Gemm& problem_;
  bool transposed_;
  bool staged_;  ///< Sums go to a buffer first, and are then transposed or narrowed into c.
  MatrixBatch a_;
  MatrixBatch b_;
  Split depth_;
  WorkGrid grid_;
};

}  // namespace

template <class T>
void gemm_blocked(const Gemm& problem) {
  BlockedGemm<T>(problem, is_cheaper_transposed<T>(problem)).run();
}

template void gemm_blocked<float>(const Gemm&);
template void gemm_blocked<double>(const Gemm&);

}  // namespace weft::cpu
