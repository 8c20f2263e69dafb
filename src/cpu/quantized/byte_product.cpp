// The instructions multiply unsigned bytes by signed ones, so weights are made unsigned and rows
// signed, and their zero points shift with them. The zero points then come in afterwards:
//
//   sum((a - za) * (b - zb)) = sum(a * b) - zb * sum(a - za) - za * sum(b)
//
// All of it wraps around in 32 bits. A task converts its rows once, and runs them past each panel.

#include "cpu/quantized/byte_product.h"

#include <cstring>

#include <weft/threads.h>

#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

constexpr int64_t most_byte_task_rows = 192;
/// A task has at most this many results, so that they are still cached for the epilogue.
constexpr int64_t most_byte_task_results = 48 << 10;
constexpr int64_t widest_byte_panel = 2 * panel_rows;

std::uint8_t flip_to_unsigned(DType dtype) { return dtype == DType::i8 ? 0x80 : 0; }

/// An element plus 128 if its dtype is signed. An absent one is 0 before that.
std::uint32_t unsigned_at(const AnyMatrix& matrix, DType dtype, int64_t row, int64_t column) {
  const std::uint8_t byte = matrix.data ? matrix.as<std::uint8_t>()(row, column) : 0;
  return byte ^ flip_to_unsigned(dtype);
}

class ByteTasks {
 public:
  ByteTasks(const ByteProduct& problem, const IntegerKernels& kernels)
      : problem_(problem),
        kernels_(kernels.bytes),
        width_(byte_panel_width(kernels)),
        words_(ceil_div(problem.depth, 4)),
        stride_(scratch_stride<std::uint32_t>(words_ * kernels_.parts)),
        column_zeros_(round_up(problem.columns, width_)) {
    for (int64_t j = 0; j < round_up(problem.columns, width_); ++j) {
      column_zeros_[j] =
          unsigned_at(problem.b_zeros, problem.b_dtype, 0, std::min(j, problem.columns - 1)) -
          kernels_.subtracted;
    }
    const int64_t cached_rows = resident_bytes() / (4 * stride_);
    grid_.rows = Split::at_most(problem.rows, kernels_.tile_rows,
                                std::min(cached_rows, most_byte_task_rows));
    grid_.columns =
        Split::at_most(problem.columns, width_, most_byte_task_results / grid_.rows.largest());
    grid_.share_among_threads(words_, weight_fetch_cost, 4 * row_overhead);
  }

  void run() const {
    parallel_for(grid_.tasks(), grid_.grain(words_), [&](int64_t begin, int64_t end) {
      const int64_t height = grid_.rows.largest();
      const Scratch<std::uint32_t> memory(height * (stride_ + 2));
      ByteTile rows{.rows = memory.data(), .row_stride = stride_, .words = words_};
      std::uint32_t* const sums = memory.data() + height * stride_;
      std::uint32_t* const zeros = sums + height;
      rows.row_sums = sums;
      rows.row_zeros = zeros;
      for (int64_t position = begin; position < end; ++position) {
        const WorkGrid::Task task = grid_[position];
        const bool has_new_rows = position == begin || task.columns.begin == 0;
        for (int64_t i = 0; has_new_rows && i < task.rows.size; ++i) {
          const int64_t row = task.rows.begin + i;
          const DType dtype = problem_.a.dtype;
          zeros[i] = unsigned_at(problem_.a_zeros, dtype, row, 0) - 128;
          sums[i] = kernels_.prepare_row(&problem_.a.as<std::uint8_t>()(row, 0), problem_.depth,
                                         flip_to_unsigned(dtype) ^ 0x80, &memory[i * stride_]) -
                    static_cast<std::uint32_t>(problem_.depth) * zeros[i];
        }
        for (int64_t j = task.columns.begin; j < task.columns.end(); j += width_)
          multiply_panel(rows, task.rows, j);
        if (!problem_.epilogue) continue;
        problem_.epilogue->on_block({task.rows.begin * problem_.columns + task.columns.begin,
                                     task.rows.size, task.columns.size, problem_.columns});
      }
    });
  }

 private:
  void multiply_panel(ByteTile tile, Span rows, int64_t column) const {
    const int64_t columns = std::min(width_, problem_.columns - column);
    const int64_t panel_size = (words_ + 1) * width_;
    const int64_t tiles = ceil_div(rows.size, kernels_.tile_rows);
    tile.panel = problem_.panels + column / width_ * panel_size;
    tile.column_zeros = &column_zeros_[column];
    // The tiles prefetch the next panel between them.
    const bool has_next = column + width_ < problem_.columns;
    tile.prefetch = tile.panel + (has_next ? panel_size : 0);
    tile.prefetch_step = std::min<int64_t>(ceil_div(width_, tiles), 16);
    std::int32_t ragged[most_byte_tile_rows * widest_byte_panel];
    for (int64_t i = 0; i < rows.size; i += kernels_.tile_rows) {
      const int64_t count = std::min<int64_t>(kernels_.tile_rows, rows.size - i);
      std::int32_t* const c = problem_.c + (rows.begin + i) * problem_.columns + column;
      tile.result = columns == width_ ? c : ragged;
      tile.result_stride = columns == width_ ? problem_.columns : width_;
      if ((i / kernels_.tile_rows + 1) * tile.prefetch_step > width_) tile.prefetch_step = 0;
      kernels_.multiply[count - 1](tile);
      for (int64_t k = 0; columns < width_ && k < count; ++k)
        std::copy_n(ragged + k * width_, columns, c + k * problem_.columns);
      tile.rows += count * stride_;
      tile.row_sums += count;
      tile.row_zeros += count;
      tile.prefetch += words_ * tile.prefetch_step;
    }
  }

  const ByteProduct& problem_;
  const ByteKernels& kernels_;
  int64_t width_;
  int64_t words_;
  int64_t stride_;
  Scratch<std::uint32_t> column_zeros_;
  WorkGrid grid_;
};

}  // namespace

void pack_bytes(const AnyMatrix& from, int64_t depth, int64_t columns, std::uint32_t* to,
                const IntegerKernels& kernels) {
  const int64_t width = byte_panel_width(kernels);
  const int64_t words = ceil_div(depth, 4);
  const std::uint32_t flip = flip_to_unsigned(from.dtype);
  const int64_t grain = grain_for_work(scalar_cost * static_cast<double>(depth * width));
  parallel_for(ceil_div(columns, width), grain, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel) {
      std::uint32_t* const first = to + panel * (words + 1) * width;
      std::fill_n(first, (words + 1) * width, 0);
      const int64_t count = std::min(width, columns - panel * width);
      std::uint32_t sums[widest_byte_panel] = {};
      std::uint8_t codes[widest_byte_panel] = {};
      for (int64_t k = 0; k < depth; ++k) {
        const Matrix<const std::uint8_t> row = from.as<std::uint8_t>().from(k, panel * width);
        if (row.column_stride == 1) std::memcpy(codes, row.data, count);
        for (int64_t j = 0; row.column_stride != 1 && j < count; ++j) codes[j] = row(0, j);
        std::uint32_t* const word = first + k / 4 * width;
        for (int64_t j = 0; j < width; ++j) {
          word[j] |= (codes[j] ^ flip) << k % 4 * 8;
          sums[j] += (codes[j] ^ flip) - kernels.bytes.subtracted;
        }
      }
      std::copy_n(sums, width, first + words * width);
    }
  });
}

void multiply_bytes(const ByteProduct& problem, const IntegerKernels& kernels) {
  ByteTasks(problem, kernels).run();
}

}  // namespace weft::cpu
