// The activations are rounded first, and laid out in tiles of six tokens. Then a task takes a block
// of tokens and four panels of outputs, 512 columns at a time:
//
//   one token     unpacks the weights in registers, as they stream from memory
//   more          unpacks a panel once into the L1 cache, and runs each tile of tokens past it
//
// With few tokens the time goes to reading the weight. A task then takes its panels from the four
// quarters of the weight, so that consecutive tasks continue four sequential streams.

#include "cpu/quantized/product.h"

#include <algorithm>
#include <vector>

#include <weft/threads.h>

#include "cpu/elementwise/epilogue.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"
#include "cpu/threads/thread_pool.h"

namespace weft::cpu {
namespace {

/// 512 columns of so many tokens stay in the L2 cache while a task's panels pass by.
constexpr int64_t most_task_tokens = int64_t{32} * tile_tokens;
constexpr int64_t most_streaming_tokens = int64_t{2} * tile_tokens;
/// Integer multiply-adds are this many times as fast as those that `grain_for_work` counts.
constexpr double integer_speedup = 3;
/// Reading a weight from memory takes as long as multiplying it with this many tokens.
constexpr int64_t weight_read_cost = 4;

/// One product, cut into tasks.
class TiledProduct {
 public:
  TiledProduct(const QuantizedProduct& product, const IntegerKernels& kernels)
      : p_(product),
        kernels_(kernels.formats[static_cast<size_t>(product.layout.encoding)]),
        tile_panels_(kernels.tile_panels),
        steps_(product.depth / step_columns),
        step_bytes_(activation_step_bytes(kernels_.activations.arithmetic)),
        row_bytes_(product.depth / product.layout.size * product.layout.bytes),
        tokens_(Split::at_most(product.tokens, tile_tokens, most_task_tokens)),
        panels_(ceil_div(product.outputs, panel_rows)),
        output_tasks_(ceil_div(panels_, task_panels)) {}

  bool can_share_activations(const TiledProduct& other) const {
    return p_.x == other.p_.x && p_.tokens == other.p_.tokens && p_.depth == other.p_.depth &&
           p_.x_stride == other.p_.x_stride && kernels_.activations == other.kernels_.activations;
  }
  int64_t activation_bytes() const { return p_.tokens * steps_ * step_bytes_; }
  int64_t token_tiles() const { return ceil_div(p_.tokens, tile_tokens); }
  int64_t tasks() const { return tokens_.parts * output_tasks_; }
  double work() const {
    return static_cast<double>(p_.outputs * p_.depth) *
           static_cast<double>(std::max(p_.tokens, weight_read_cost)) / integer_speedup;
  }

  void round_tile(int64_t tile, std::byte* activations) const {
    const int64_t first = tile * tile_tokens;
    const int64_t count = std::min<int64_t>(tile_tokens, p_.tokens - first);
    for (int64_t i = 0; i < count; ++i) {
      round_activations(kernels_.activations, p_.x + (first + i) * p_.x_stride, steps_,
                        activations + (first * steps_ + i) * step_bytes_, count * step_bytes_);
    }
  }

  /// Runs the tasks from `begin` to `end`.
  void run(int64_t begin, int64_t end, const std::byte* activations) const {
    for (int64_t number = begin; number < end; ++number) {
      const Task task = task_at(number);
      for (int64_t column = 0; column < p_.depth; column += most_kernel_columns) {
        multiply(task, slice_at(column), activations);
      }
      if (p_.epilogue && !streams()) {
        const int64_t first = task.outputs[0];
        p_.epilogue->on_block({task.tokens.begin * p_.outputs + first, task.tokens.size,
                               std::min(task.count * panel_rows, p_.outputs - first), p_.outputs});
      }
    }
  }

 private:
  struct Task {
    Span tokens;
    int64_t count;                 ///< Of panels.
    int64_t outputs[task_panels];  ///< The first of each panel. Those past `count` repeat the last.
  };

  /// Up to 512 columns of all rows.
  struct Slice {
    int64_t first_step, steps;
    int64_t first_byte, blocks;  ///< Of one row.
  };

  bool streams() const { return p_.tokens <= most_streaming_tokens; }

  /// The panels of a tile are always neighbours.
  Task task_at(int64_t number) const {
    const int64_t position = number % output_tasks_;
    Task task = {tokens_[number / output_tasks_], 0, {}};
    for (int64_t i = 0; i < task_panels; ++i) {
      const int64_t panel =
          streams()
              ? (i / tile_panels_ * output_tasks_ + position) * tile_panels_ + i % tile_panels_
              : position * task_panels + i;
      if (panel < panels_) ++task.count;
      task.outputs[i] = panel < panels_ ? panel * panel_rows : task.outputs[task.count - 1];
    }
    return task;
  }

  Slice slice_at(int64_t column) const {
    const int64_t columns = std::min<int64_t>(most_kernel_columns, p_.depth - column);
    return {column / step_columns, columns / step_columns,
            column / p_.layout.size * p_.layout.bytes, columns / p_.layout.size};
  }

  TileResult result_at(int64_t token, int64_t output, int64_t width, const Slice& slice) const {
    float* y = p_.y + token * p_.outputs + output;
    const int64_t columns = std::min(width, p_.outputs - output);
    if (slice.first_step > 0) return {y, p_.outputs, columns, y, p_.outputs};
    return {y, p_.outputs, columns, p_.bias ? p_.bias + output : nullptr, 0};
  }

  void multiply(const Task& task, const Slice& slice, const std::byte* activations) const {
    // For a weight in the layout of files. No format has as many as 9 bits for each element.
    alignas(64) std::byte interleaved[task_panels][panel_rows * most_kernel_columns * 9 / 8];
    TaskPanels panels;
    for (int64_t i = 0; i < task_panels; ++i) {
      const std::byte* rows = p_.weight + task.outputs[i] * row_bytes_;
      if (p_.is_interleaved) {
        panels[i] = rows + slice.first_byte * panel_rows;
      } else if (i < task.count) {
        interleave_blocks(p_.layout, std::min(panel_rows, p_.outputs - task.outputs[i]),
                          slice.blocks, rows + slice.first_byte, row_bytes_, interleaved[i]);
        panels[i] = interleaved[i];
      } else {
        panels[i] = panels[i - 1];
      }
    }
    if (p_.tokens > 1) return multiply_tiles(task, slice, panels, activations);
    TileResult results[task_panels];
    for (int64_t i = 0; i < task.count; ++i) {
      results[i] = result_at(0, task.outputs[i], panel_rows, slice);
    }
    kernels_.multiply_row(panels, task.count, slice.blocks,
                          activations + slice.first_step * step_bytes_, results);
  }

  void multiply_tiles(const Task& task, const Slice& slice, const TaskPanels& panels,
                      const std::byte* activations) const {
    // The next slice follows this one in each panel. After the last one comes the next task's.
    const int64_t slice_bytes = slice.blocks * p_.layout.bytes * panel_rows;
    const bool is_last = slice.first_step + slice.steps == steps_;
    const int64_t skipped_panels = is_last ? (streams() ? tile_panels_ : task_panels) - 1 : 0;
    int64_t ahead = slice_bytes + skipped_panels * panel_rows * row_bytes_;
    const int64_t share = slice_bytes * tile_panels_ / task_panels;

    alignas(64) std::byte unpacked[most_unpacked_bytes];
    for (int64_t i = 0; i < task.count; i += tile_panels_, ahead += share) {
      kernels_.unpack(panels + i, slice.blocks, unpacked);
      NextWeights next = {};
      if (p_.is_interleaved) {
        for (int64_t j = 0; j < task_panels; ++j) next.panels[j] = panels[j] + ahead;
        next.bytes_per_step = ceil_div(share, slice.steps);
      }
      for (int64_t token = task.tokens.begin; token < task.tokens.end(); token += tile_tokens) {
        const int64_t count = std::min<int64_t>(tile_tokens, task.tokens.end() - token);
        kernels_.multiply_tile[count - 1](
            unpacked, slice.steps,
            activations + (token * steps_ + slice.first_step * count) * step_bytes_,
            result_at(token, task.outputs[i], tile_panels_ * panel_rows, slice), next);
        next.bytes_per_step = 0;
      }
    }
  }

  const QuantizedProduct& p_;
  const FormatKernels& kernels_;
  int64_t tile_panels_;
  int64_t steps_;
  int64_t step_bytes_;
  int64_t row_bytes_;
  Split tokens_;
  int64_t panels_;
  int64_t output_tasks_;
};

/// A product's place in the two loops over all products, and in the rounded activations.
struct ScheduledProduct {
  TiledProduct product;
  Span tiles;  ///< Empty if it shares the activations of an earlier product.
  Span tasks;
  int64_t activations;
};

}  // namespace

void multiply_quantized(std::span<const QuantizedProduct> products, const IntegerKernels& kernels) {
  std::vector<ScheduledProduct> schedule;
  schedule.reserve(products.size());
  int64_t tiles = 0;
  int64_t tasks = 0;
  int64_t bytes = 0;
  double work = 0;
  for (const QuantizedProduct& each : products) {
    if (each.tokens == 0 || each.outputs == 0) continue;
    const TiledProduct product(each, kernels);
    if (!schedule.empty() && product.can_share_activations(schedule.back().product)) {
      const int64_t shared = schedule.back().activations;
      schedule.push_back({product, {tiles, 0}, {tasks, product.tasks()}, shared});
    } else {
      schedule.push_back(
          {product, {tiles, product.token_tiles()}, {tasks, product.tasks()}, bytes});
      tiles += product.token_tiles();
      bytes += product.activation_bytes();
    }
    tasks += product.tasks();
    work += product.work();
  }
  if (tasks == 0) return;

  const Scratch<std::byte> activations(bytes);
  constexpr int64_t least_shared_bytes = 16 << 10;
  parallel_for(tiles, ceil_div(least_shared_bytes * tiles, bytes), [&](int64_t begin, int64_t end) {
    for (const ScheduledProduct& each : schedule) {
      for (int64_t tile = std::max(begin, each.tiles.begin); tile < std::min(end, each.tiles.end());
           ++tile) {
        each.product.round_tile(tile - each.tiles.begin, activations.data() + each.activations);
      }
    }
  });
  const int64_t grain = grain_for_work(work / static_cast<double>(tasks));
  parallel_for_finely(tasks, grain, [&](int64_t begin, int64_t end) {
    for (const ScheduledProduct& each : schedule) {
      each.product.run(std::max(begin, each.tasks.begin) - each.tasks.begin,
                       std::min(end, each.tasks.end()) - each.tasks.begin,
                       activations.data() + each.activations);
    }
  });
}

}  // namespace weft::cpu
