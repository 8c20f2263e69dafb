// The integer kernels for quantized weights, as a table for each instruction set.
//
// Every format is reduced to one model. A group of 16 or 32 weights has unsigned codes, and
//
//   weight = scale * (code - zero_point) + offset
//
// Activations are rounded to integers in [-127, 127], with a scale for each 32. A kernel multiplies
// the integers exactly, and applies the scales once for each group.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/quantized/layout.h"

namespace weft::cpu {

/// The columns that share an activation scale. Kernels advance by this many at a time.
inline constexpr int step_columns = 32;
/// The most columns in one call of a kernel: their unpacked weights fit the L1 cache.
inline constexpr int most_kernel_columns = 512;
/// The most rows of activations in a register tile.
inline constexpr int tile_tokens = 6;
/// The panels that a task works on side by side. A core reads memory about a third faster as four
/// sequential streams than as one, provided that it alternates between them every few cache lines.
inline constexpr int task_panels = 4;

using TaskPanels = const std::byte* [task_panels];

/// How an instruction set multiplies and sums, which decides how it wants the activations.
enum class Arithmetic : std::uint8_t {
  bytes_to_i32,   ///< Four products of bytes go into a 32-bit sum: VNNI, and NEON's dot product.
  bytes_to_i16,   ///< Two products of bytes go into each of two 16-bit sums.
  shorts_to_i32,  ///< Bytes are widened, and two products go into a 32-bit sum.
};

struct ActivationFormat {
  Arithmetic arithmetic;
  int group;
  int zero_point;

  bool operator==(const ActivationFormat&) const = default;
};

/// 32 activations. With one part, `words` are their bytes. With two they are 16-bit numbers: those
/// at even positions, and then those at odd ones. The arrays of two have an entry for each group.
template <int Parts>
struct ActivationStep {
  std::uint32_t words[Parts][step_columns / 4];
  float scale;
  float sums[2];  ///< Of the rounded activations, for the weights' offset.
  /// What the integer sum starts from: -zero_point times the activations' integers. Sums of 16 bits
  /// may wrap around on the way, since the true total fits.
  std::uint32_t starts[2];
};

constexpr std::int64_t activation_step_bytes(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::shorts_to_i32 ? sizeof(ActivationStep<2>)
                                                 : sizeof(ActivationStep<1>);
}

/// Rounds one row of `steps` * 32 activations. Its steps are written `stride` bytes apart.
void round_activations(const ActivationFormat& format, const float* x, std::int64_t steps,
                       std::byte* to, std::int64_t stride);

/// Where a kernel's results go: y = addend + product, for `columns` outputs of each token.
struct TileResult {
  float* y;
  std::int64_t stride;
  std::int64_t columns;
  const float* addend;  ///< Null, a bias with the stride 0, or y itself.
  std::int64_t addend_stride;
};

/// Stores a tile that reaches past the last output. `sums` is [tokens, width].
void store_partial_tile(const float* sums, int tokens, int width, const TileResult& result);

/// Weights that are unpacked later. A kernel prefetches them, a few cache lines at each step.
struct NextWeights {
  TaskPanels panels;
  std::int64_t bytes_per_step;  ///< Of each panel. 0 for none.
};

/// An upper bound for what `unpack` writes.
inline constexpr std::int64_t most_unpacked_bytes = 24 << 10;

/// One format's kernels.
struct FormatKernels {
  ActivationFormat activations;
  /// For one token and the first `count` panels, each with its result. It unpacks in registers.
  void (*multiply_row)(const TaskPanels& panels, std::int64_t count, std::int64_t blocks,
                       const std::byte* x, const TileResult* results);
  /// Unpacks the blocks of a tile's panels to codes, scales and offsets. `to` is aligned to 64.
  void (*unpack)(const std::byte* const* panels, std::int64_t blocks, std::byte* to);
  /// Entry i takes i + 1 tokens, whose activations are laid out as [steps, tokens].
  void (*multiply_tile[tile_tokens])(const std::byte* unpacked, std::int64_t steps,
                                     const std::byte* x, const TileResult& result,
                                     const NextWeights& next);
};

inline constexpr int most_byte_tile_rows = 8;

/// Some rows and one panel of an exact product of bytes. See byte_product.cpp.
struct ByteTile {
  const std::uint32_t* rows = nullptr;  ///< As `prepare_row` leaves them.
  std::int64_t row_stride = 0;
  std::int64_t words = 0;  ///< The depth, in fours.
  const std::uint32_t* row_sums = nullptr;
  const std::uint32_t* row_zeros = nullptr;
  const std::uint32_t* panel = nullptr;
  const std::uint32_t* column_zeros = nullptr;
  std::int32_t* result = nullptr;
  std::int64_t result_stride = 0;
  /// What is needed next. It advances by `prefetch_step` for each word.
  const std::uint32_t* prefetch = nullptr;
  std::int64_t prefetch_step = 0;
};

struct ByteKernels {
  int parts;       ///< The words that four elements of a row take.
  int subtracted;  ///< What the instruction takes off each weight.
  int tile_rows;
  /// Writes `from[i] ^ flip`, read as signed, in the form that `multiply` takes. Returns their sum.
  std::uint32_t (*prepare_row)(const std::uint8_t* from, std::int64_t count, std::uint8_t flip,
                               std::uint32_t* to);
  /// Entry i takes i + 1 rows.
  void (*multiply[most_byte_tile_rows])(const ByteTile& tile);
};

struct IntegerKernels {
  int tile_panels;  ///< 1 or 2.
  /// In the order of `block_layouts`.
  std::array<FormatKernels, block_layouts.size()> formats;
  ByteKernels bytes;
};

extern const IntegerKernels baseline_kernels;
#if defined(__x86_64__)
extern const IntegerKernels avx2_kernels;
extern const IntegerKernels avx_vnni_kernels;
extern const IntegerKernels avx512_vnni_kernels;
#elif defined(__aarch64__)
extern const IntegerKernels neon_dot_kernels;
#endif

/// Those that this processor runs and `WEFT_CPU_TARGET` allows, from the slowest to the fastest.
std::vector<const IntegerKernels*> usable_integer_kernels();
const IntegerKernels& best_integer_kernels();

}  // namespace weft::cpu
