#include "cpu/blocks/block_rows.h"

#include <algorithm>

#include <weft/threads.h>

#include "cpu/blocks/block_decoder.h"
#include "cpu/copy/elements.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/pack.h"
#include "cpu/quantized/layout.h"

namespace weft::cpu {
namespace {

/// A slab stays in the caches between its decoding and its product.
constexpr std::int64_t slab_elements = 1 << 19;
/// Each slab's product makes a pass over the other operand or the result, which must cost little
/// beside the multiply-adds.
constexpr std::int64_t least_slab_rows = 256;

/// Copies sums to the columns of the problem's result from `column` on.
void store_slab_sums(const Gemm& problem, const float* sums, std::int64_t column,
                     std::int64_t width) {
  parallel_for(problem.rows, grain_for(width), [&](std::int64_t begin, std::int64_t end) {
    store_matrix<float>({sums + begin * width, width}, end - begin, width, problem.c,
                        problem.c_dtype, begin * problem.columns + column, problem.columns);
  });
}

void add_slab_sums(float* totals, const float* sums, std::int64_t count) {
  parallel_for(count, parallel_grain, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) totals[i] += sums[i];
  });
}

}  // namespace

void decode_rows(const BlockRows& weight, const RowList& rows, void* to, DType dtype) {
  if (rows.count == 0 || weight.columns == 0) return;
  const BlockDecoder& decoder = *weight.decoder;
  const std::int64_t blocks = weight.columns / decoder.block_size();
  const std::int64_t row_bytes = blocks * decoder.block_bytes();
  const std::int64_t padded_rows = round_up(weight.matrix_rows, panel_rows);

  parallel_for(rows.count, grain_for(weight.columns), [&](std::int64_t begin, std::int64_t end) {
    const Scratch<std::byte> workspace = decoder.workspace();
    const Scratch<std::byte> deinterleaved(weight.interleaving ? row_bytes : 0);
    const auto bytes_of = [&](std::int64_t number) -> const std::byte* {
      if (!weight.interleaving) return weight.data + number * row_bytes;
      const std::int64_t row =
          number / weight.matrix_rows * padded_rows + number % weight.matrix_rows;
      const auto lane = static_cast<int>(row % panel_rows);
      deinterleave_row(*weight.interleaving, lane, blocks, weight.data + (row - lane) * row_bytes,
                       deinterleaved.data());
      return deinterleaved.data();
    };
    for (std::int64_t i = begin; i < end; ++i) {
      decoder.decode(bytes_of(rows.numbers ? rows.numbers[i] : rows.first + i), blocks,
                     static_cast<std::byte*>(to) + i * weight.columns * size_of(dtype), dtype,
                     workspace.data());
    }
  });
}

void multiply_decoded(const Gemm& problem, const BlockRows& weight, std::int64_t matrix,
                      bool is_transposed) {
  if (problem.rows == 0 || problem.columns == 0) return;
  const std::int64_t rows = weight.matrix_rows;
  const std::int64_t wanted_rows =
      std::max(least_slab_rows, slab_elements / std::max<std::int64_t>(weight.columns, 1));
  const std::int64_t slab_rows = std::min(rows, round_up(wanted_rows, panel_rows));
  const Scratch<float> slab(slab_rows * weight.columns);
  const auto decode_slab = [&](std::int64_t first, std::int64_t count) {
    decode_rows(weight, {count, matrix * rows + first}, slab.data(), DType::f32);
  };
  Gemm part = problem;
  part.b.first = any_matrix(slab.data(), weight.columns);
  if (is_transposed) part.b = part.b.transposed();
  if (slab_rows == rows) {
    decode_slab(0, rows);
    return gemm(part);
  }

  part.c_dtype = DType::f32;
  part.epilogue = nullptr;
  const Scratch<float> sums(problem.rows * (is_transposed ? slab_rows : problem.columns));
  const Scratch<float> totals(is_transposed ? 0 : problem.rows * problem.columns);
  for (std::int64_t first = 0; first < rows; first += slab_rows) {
    const std::int64_t count = std::min(slab_rows, rows - first);
    decode_slab(first, count);
    if (is_transposed) {
      // The slab gives some of the result's columns.
      part.columns = count;
      part.bias = problem.bias ? static_cast<const float*>(problem.bias) + first : nullptr;
      part.c = sums.data();
      gemm(part);
      store_slab_sums(problem, sums.data(), first, count);
    } else {
      // The slab is a slice of the depth.
      part.depth = count;
      part.a.first = problem.a.first.from(0, first);
      part.c = first == 0 ? totals.data() : sums.data();
      gemm(part);
      if (first > 0) add_slab_sums(totals.data(), sums.data(), problem.rows * problem.columns);
    }
  }
  if (!is_transposed) store_slab_sums(problem, totals.data(), 0, problem.columns);
}

}  // namespace weft::cpu
