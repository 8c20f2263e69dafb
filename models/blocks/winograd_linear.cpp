// Winograd's inner product (1968) trades half of the multiplications for additions:
//
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The last two terms are summed once for each row of x and of w. Zen 5 has two adders beside its
// two multipliers, which a plain product leaves idle. So each *step* here takes two terms this way
// and a third plainly, which keeps all four units busy: three multiply-adds in the time of two.
//
// The depth is cut into blocks, and a step takes one element from each third of a block. The sums
// would drown the smaller of x and w, so each block of a row is first scaled to a mean square of 1.
//
// The weight is packed as [blocks, panels, 3 * steps + 2, panel_columns]: the three elements of
// each step, then the sums of w0 w1 and the scales. A task scales a chunk of x's rows into the L2
// cache, and runs tiles of 7 rows past one panel after another, while the next panel is prefetched.

#include "blocks/winograd_linear.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include <weft/autocast.h>
#include <weft/epilogue.h>
#include <weft/grad_mode.h>
#include <weft/op.h>
#include <weft/ops.h>
#include <weft/threads.h>

namespace weft::models::winograd {
namespace {

using std::int64_t;

constexpr int64_t lanes = 16;
constexpr int64_t tile_rows = 7;
constexpr int64_t tile_vectors = 3;
constexpr int64_t panel_columns = tile_vectors * lanes;
constexpr int64_t most_steps = 128;
constexpr int64_t most_chunk_rows = 26 * tile_rows;
/// A task's results must still be cached for the epilogue.
constexpr int64_t most_task_panels = 8;

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

struct Blocking {
  Blocking(int64_t all_depth, int64_t columns)
      : depth(all_depth),
        blocks(divide_up(depth, 3 * most_steps)),
        steps(divide_up(depth, 3 * blocks)),
        panels(divide_up(columns, panel_columns)) {}

  int64_t panel_size() const { return (3 * steps + 2) * panel_columns; }
  int64_t offset(int64_t block, int64_t panel) const {
    return (block * panels + panel) * panel_size();
  }

  int64_t depth, blocks, steps, panels;
};

/// One block of a row of x or of w, divided by `scale`. Zeros follow the row's end.
struct alignas(64) ScaledRow {
  float thirds[3][most_steps];
  float pair_sum;  ///< Of the products of the first two thirds.
  float scale;
};

/// Selects the first `count` lanes, which may be none or all.
__mmask16 first_lanes(int64_t count) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(count, 0, lanes)) - 1);
}

[[gnu::target("avx512f")]] float sum_of_lanes(__m512 x) {
  const __m256 eight = __builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7) +
                       __builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m128 four = __builtin_shufflevector(eight, eight, 0, 1, 2, 3) +
                      __builtin_shufflevector(eight, eight, 4, 5, 6, 7);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

[[gnu::target("avx512f")]] void scale_row(const float* row, const Blocking& blocking, int64_t block,
                                          ScaledRow& to) {
  const int64_t steps = blocking.steps;
  __m512 squares = _mm512_setzero_ps();
  for (int64_t third = 0; third < 3; ++third) {
    const int64_t start = std::min((3 * block + third) * steps, blocking.depth);
    const int64_t count = std::min(steps, blocking.depth - start);
    __m512 own_squares = _mm512_setzero_ps();
    for (int64_t i = 0; i < steps; i += lanes) {
      const __m512 x =
          _mm512_maskz_loadu_ps(first_lanes(count - i), row + start + std::min(i, count));
      own_squares = _mm512_fmadd_ps(x, x, own_squares);
      _mm512_store_ps(to.thirds[third] + i, x);
    }
    squares += own_squares;
  }
  // The limits take care of a row of zeros, and of squares that overflow.
  const float mean_square = sum_of_lanes(squares) / static_cast<float>(3 * steps);
  to.scale = std::clamp(std::sqrt(mean_square), 1e-18F, 1e18F);
  const __m512 factor = _mm512_set1_ps(1 / to.scale);
  __m512 pairs = _mm512_setzero_ps();
  for (int64_t i = 0; i < steps; i += lanes) {
    for (float* third : to.thirds) _mm512_store_ps(third + i, _mm512_load_ps(third + i) * factor);
    pairs =
        _mm512_fmadd_ps(_mm512_load_ps(to.thirds[0] + i), _mm512_load_ps(to.thirds[1] + i), pairs);
  }
  to.pair_sum = sum_of_lanes(pairs);
}

/// `result = addend + rows * panel`, over one block of the depth.
struct Tile {
  const ScaledRow* rows;
  const float* panel;
  int64_t steps;
  int64_t columns;        ///< Those that are left from here on.
  const float* prefetch;  ///< A cache line for each step.
  const float* addend;    ///< Or null.
  int64_t addend_stride;
  float* result;
  int64_t result_stride;
};

template <int64_t Rows>
[[gnu::target("avx512f")]] void multiply_tile(const Tile& tile) {
  __m512 sums[Rows][tile_vectors];
#pragma GCC unroll 8
  for (int64_t i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < tile_vectors; ++j) sums[i][j] = _mm512_setzero_ps();
  }
  const ScaledRow* const rows = tile.rows;
  const float* w = tile.panel;
  for (int64_t step = 0; step < tile.steps; ++step, w += 3 * panel_columns) {
    __builtin_prefetch(tile.prefetch + step * lanes, 0, 2);
#pragma GCC unroll 8
    for (int64_t i = 0; i < Rows; ++i) {
      const __m512 x0 = _mm512_set1_ps(rows[i].thirds[0][step]);
      const __m512 x1 = _mm512_set1_ps(rows[i].thirds[1][step]);
#pragma GCC unroll 8
      for (int64_t j = 0; j < tile_vectors; ++j) {
        const __m512 w0 = _mm512_loadu_ps(w + j * lanes);
        const __m512 w1 = _mm512_loadu_ps(w + panel_columns + j * lanes);
        sums[i][j] = _mm512_fmadd_ps(x0 + w1, x1 + w0, sums[i][j]);
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < Rows; ++i) {
      const __m512 x2 = _mm512_set1_ps(rows[i].thirds[2][step]);
#pragma GCC unroll 8
      for (int64_t j = 0; j < tile_vectors; ++j) {
        const __m512 w2 = _mm512_loadu_ps(w + 2 * panel_columns + j * lanes);
        sums[i][j] = _mm512_fmadd_ps(x2, w2, sums[i][j]);
      }
    }
  }
  const Tile own = tile;  // The stores below could alias the original.
#pragma GCC unroll 8
  for (int64_t j = 0; j < tile_vectors; ++j) {
    const int64_t column = j * lanes;
    if (column >= own.columns) break;
    const __mmask16 mask = first_lanes(own.columns - column);
    const __m512 pair_sums = _mm512_loadu_ps(w + column);
    const __m512 scales = _mm512_loadu_ps(w + panel_columns + column);
#pragma GCC unroll 8
    for (int64_t i = 0; i < Rows; ++i) {
      const __m512 addend =
          own.addend ? _mm512_maskz_loadu_ps(mask, own.addend + i * own.addend_stride + column)
                     : _mm512_setzero_ps();
      const __m512 product = (sums[i][j] - pair_sums - rows[i].pair_sum) * rows[i].scale;
      _mm512_mask_storeu_ps(own.result + i * own.result_stride + column, mask,
                            _mm512_fmadd_ps(product, scales, addend));
    }
  }
}

constexpr std::array<void (*)(const Tile&), tile_rows> tile_kernels = {
    multiply_tile<1>, multiply_tile<2>, multiply_tile<3>, multiply_tile<4>,
    multiply_tile<5>, multiply_tile<6>, multiply_tile<7>};

/// The indices from `begin` up to `end`.
struct Range {
  /// One of `parts` nearly equal parts of `count` indices, which are cut at multiples of `unit`.
  static Range part(int64_t index, int64_t parts, int64_t count, int64_t unit) {
    const int64_t units = divide_up(count, unit);
    return {units * index / parts * unit, std::min(units * (index + 1) / parts * unit, count)};
  }

  int64_t begin, end;
};

/// A product of contiguous matrices. No result depends on how it is cut into tasks.
struct Product {
  void run(int64_t rows) const {
    const int64_t chunks = divide_up(rows, most_chunk_rows);
    int64_t groups = divide_up(blocking.panels, most_task_panels);
    while (chunks * groups % num_threads() != 0 && groups < blocking.panels &&
           chunks * groups < 4 * num_threads())
      ++groups;
    parallel_for(chunks * groups, 1, [&](int64_t begin, int64_t end) {
      const auto scaled =
          std::make_unique_for_overwrite<ScaledRow[]>(std::min(rows, most_chunk_rows));
      for (int64_t task = begin; task < end; ++task) {
        const bool has_rows = task > begin && task % groups > 0 && blocking.blocks == 1;
        run_task(Range::part(task / groups, chunks, rows, tile_rows),
                 Range::part(task % groups, groups, blocking.panels, 1), scaled.get(), has_rows);
      }
    });
  }

  /// With `has_rows`, the task before has left these very rows in `scaled`.
  void run_task(Range rows, Range panels, ScaledRow* scaled, bool has_rows) const {
    for (int64_t block = 0; block < blocking.blocks; ++block) {
      for (int64_t row = rows.begin; row < rows.end && !has_rows; ++row)
        scale_row(x + row * blocking.depth, blocking, block, scaled[row - rows.begin]);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const bool is_last = panel + 1 == panels.end;
        const int64_t next = !is_last ? blocking.offset(block, panel + 1)
                             : block + 1 < blocking.blocks
                                 ? blocking.offset(block + 1, panels.begin)
                                 : blocking.offset(0, panels.end % blocking.panels);
        run_panel(rows, scaled, block, panel, packed + next);
      }
    }
    const int64_t first = panels.begin * panel_columns;
    const int64_t count = std::min(panels.end * panel_columns, columns) - first;
    for (int64_t row = rows.begin; row < rows.end && epilogue; ++row)
      epilogue->apply(row * columns + first, count);
  }

  void run_panel(Range rows, const ScaledRow* scaled, int64_t block, int64_t panel,
                 const float* next_panel) const {
    const int64_t column = panel * panel_columns;
    const float* const own_bias = bias ? bias + column : nullptr;
    for (int64_t row = rows.begin, index = 0; row < rows.end; row += tile_rows, ++index) {
      float* const corner = result + row * columns + column;
      // A step reads 9 cache lines of a panel, so 9 tiles prefetch all of the next one.
      const int64_t slice = std::min(index, 3 * tile_vectors - 1);
      tile_kernels[std::min(tile_rows, rows.end - row) - 1](
          {.rows = scaled + (row - rows.begin),
           .panel = packed + blocking.offset(block, panel),
           .steps = blocking.steps,
           .columns = columns - column,
           .prefetch = next_panel + slice * blocking.steps * lanes,
           .addend = block == 0 ? own_bias : corner,
           .addend_stride = block == 0 ? 0 : columns,
           .result = corner,
           .result_stride = columns});
    }
  }

  Blocking blocking;
  int64_t columns;
  const float* x;
  const float* packed;
  const float* bias;
  float* result;
  const Epilogue* epilogue;
};

struct PackWeight : Op {
  std::string_view name() const override { return "pack_for_winograd"; }
  Traits traits() const override { return {.contiguous = {0}, .pure = true}; }

  Specs outputs(const Specs& in) const override {
    const Blocking blocking(in[0].size(1), in[0].size(0));
    return {Spec(DType::f32, {blocking.offset(blocking.blocks, 0)})};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const int64_t columns = in[0].size(0);
    const Blocking blocking(in[0].size(1), columns);
    const auto* const weight = in[0].data<const float>();
    auto* const packed = out[0].data<float>();
    parallel_for(blocking.blocks * blocking.panels, 1, [&](int64_t begin, int64_t end) {
      std::vector<ScaledRow> rows(panel_columns);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % blocking.panels * panel_columns;
        for (int64_t j = 0; j < panel_columns; ++j) {
          const float* const row = weight + std::min(first + j, columns - 1) * blocking.depth;
          scale_row(row, blocking, task / blocking.panels, rows[j]);
        }
        float* to = packed + task * blocking.panel_size();
        for (int64_t k = 0; k < 3 * blocking.steps; ++k) {
          for (const ScaledRow& row : rows) *to++ = row.thirds[k % 3][k / 3];
        }
        for (const ScaledRow& row : rows) *to++ = row.pair_sum;
        for (const ScaledRow& row : rows) *to++ = row.scale;
      }
    });
    return true;
  }
};

/// What the two ops share. Their inputs are x, the weight and the bias.
class LinearOp : public Op {
 public:
  explicit LinearOp(int64_t columns) : columns_(columns) {}

  OpParameters parameters() const override { return {{"columns", Scalar(columns_)}}; }

  Specs outputs(const Specs& in) const override {
    Shape shape = in[0].shape;
    shape.back() = columns_;
    return {Spec(DType::f32, shape)};
  }

  std::optional<InputAxes> independent_along(const Specs& in, int axis) const override {
    return axis + 1 < in[0].dim() ? std::optional(InputAxes{axis}) : std::nullopt;
  }

 protected:
  int64_t columns_;
};

struct PackedLinear : LinearOp {
  using LinearOp::LinearOp;

  std::string_view name() const override { return "winograd_product"; }
  Traits traits() const override {
    return {.contiguous = {0, 2}, .pure = true, .cpu_epilogue = true};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    return multiply(in, out[0], nullptr);
  }
  bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                         const Epilogue& epilogue) const override {
    return multiply(in, out[0], &epilogue);
  }

  bool multiply(const Tensors& in, const Tensor& out, const Epilogue* epilogue) const {
    const Product product = {Blocking(in[0].size(-1), columns_),
                             columns_,
                             in[0].data<const float>(),
                             in[1].data<const float>(),
                             in[2].defined() ? in[2].data<const float>() : nullptr,
                             out.data<float>(),
                             epilogue};
    product.run(out.numel() / columns_);
    return true;
  }
};

/// `linear`, until a plan finds that its weight is constant.
struct PlannedLinear : LinearOp {
  using LinearOp::LinearOp;

  std::string_view name() const override { return "winograd_linear"; }
  Traits traits() const override { return {.pure = true}; }
  Tensors definition(const Tensors& in) const override { return {linear(in[0], in[1], in[2])}; }

  Tensors prepacked(const Tensors& in, Positions constant) const override {
    if (!constant.contains(1)) return {};
    return apply(PackedLinear(columns_), {in[0], apply(PackWeight(), {in[1]})[0], in[2]});
  }
};

/// Of the processors with AVX-512, only AMD's from Zen 5 on have both of these.
bool is_faster_here() {
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect") &&
         cpu_target().starts_with("avx512");
}

bool is_plain(const Tensor& x) { return x.dtype() == DType::f32 && x.device().is_cpu(); }

/// What does not fit is left to `linear`, which has the messages for it.
bool fits(const nn::Linear& layer, const Tensor& x) {
  const Tensor& weight = layer.weight;
  return is_plain(x) && is_plain(weight) && (!layer.bias.defined() || is_plain(layer.bias)) &&
         !layer.quantized_weight() && x.size(-1) == weight.size(1) &&
         x.numel() >= tile_rows * x.size(-1) && weight.size(0) >= panel_columns;
}

}  // namespace
}  // namespace weft::models::winograd

namespace weft::models {

Tensor call_linear(const nn::Linear& layer, const Tensor& x) {
  if (is_grad_enabled() || Autocast::dtype() || !winograd::is_faster_here()) return layer(x);
  return layer.call(x, [&](const Tensor& input) {
    if (!winograd::fits(layer, input)) return nn::Weight(layer.weight).linear(input, layer.bias);
    const winograd::PlannedLinear op(layer.weight.size(0));
    return apply(op, {input, layer.weight, layer.bias})[0];
  });
}

}  // namespace weft::models

#else

weft::Tensor weft::models::call_linear(const nn::Linear& layer, const Tensor& x) {
  return layer(x);
}

#endif
