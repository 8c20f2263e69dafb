// The CPU's kernels decode 8 consecutive codes of a row at a time. For a few tokens, a tile of up
// to 4 tokens by 2 or 4 rows keeps its sums in registers. For many, slabs of rows are decoded to
// floats for the usual matrix product.

#include "ops/exact_blocks.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include <weft/autocast.h>
#include <weft/threads.h>
#include <weft/tile.h>

#include "ops/definitions.h"

namespace weft::onnx {
namespace {

constexpr int code_lanes = 8;
constexpr int tile_tokens = 4;
constexpr int most_tile_rows = 4;
constexpr std::int64_t most_tokens_without_slabs = 24;
constexpr std::int64_t slab_elements = 1 << 19;
/// The weights that are worth a task of their own.
constexpr std::int64_t task_elements = 1 << 15;

using FloatLanes = float __attribute__((vector_size(4 * code_lanes)));
using CodeLanes = std::int32_t __attribute__((vector_size(4 * code_lanes)));

/// Some rows of the weight. They are multiplied with `x`, or without it decoded to `y`.
struct RowsTask {
  const std::uint8_t* row(std::int64_t number) const {
    return data + number * (depth / blocks.size) * blocks.block_bytes();
  }

  ExactBlocks blocks;
  const std::uint8_t* data;
  std::int64_t depth;
  const float* x;  ///< [tokens, depth]
  std::int64_t tokens;
  float* y;
  std::int64_t y_stride;
};

// These are all inlined, so that they take the instruction set of `run_rows_with_avx2`.

/// Reads a row's blocks in order.
template <int Bits>
class RowDecoder {
 public:
  [[gnu::always_inline]] void seek(const std::uint8_t* row) { next_ = row; }

  [[gnu::always_inline]] void start_block() {
    float zero_point = 0;
    std::memcpy(&scale_, next_, sizeof(float));
    std::memcpy(&zero_point, next_ + sizeof(float), sizeof(float));
    offset_ = -zero_point * scale_;
    next_ += ExactBlocks::header_bytes;
  }

  [[gnu::always_inline]] void decode(FloatLanes& values) {
    CodeLanes codes;
    if constexpr (Bits == 8) {
      const std::uint8_t* b = next_;
      codes = CodeLanes{b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]};
    } else {
      std::conditional_t<Bits == 4, std::int32_t, std::uint16_t> word = 0;
      std::memcpy(&word, next_, sizeof(word));
      codes =
          ((CodeLanes{} + word) >> (CodeLanes{0, 1, 2, 3, 4, 5, 6, 7} * Bits)) & ((1 << Bits) - 1);
    }
    values = __builtin_convertvector(codes, FloatLanes) * scale_ + offset_;
    next_ += Bits;
  }

 private:
  const std::uint8_t* next_ = nullptr;
  float scale_ = 0;
  float offset_ = 0;
};

template <int Bits>
[[gnu::always_inline]] inline void decode_row(const RowsTask& task, std::int64_t row) {
  RowDecoder<Bits> decoder;
  decoder.seek(task.row(row));
  float* y = task.y + row * task.y_stride;
  const std::int64_t size = task.blocks.size;
  for (const float* const end = y + task.depth; y < end;) {
    decoder.start_block();
    for (const float* const block_end = y + size; y < block_end; y += code_lanes) {
      FloatLanes values;
      decoder.decode(values);
      std::memcpy(y, &values, sizeof(values));
    }
  }
}

/// A tile that would reach past `end_row` repeats the last row.
template <int Bits, int Tokens, int Rows>
[[gnu::always_inline]] inline void multiply_tile(const RowsTask& task, std::int64_t token,
                                                 std::int64_t row, std::int64_t end_row) {
  RowDecoder<Bits> decoders[Rows];
  for (int r = 0; r < Rows; ++r) decoders[r].seek(task.row(std::min(row + r, end_row - 1)));
  FloatLanes sums[Rows][Tokens] = {};
  const float* x = task.x + token * task.depth;
  for (const float* const end = x + task.depth; x < end;) {
    for (RowDecoder<Bits>& decoder : decoders) decoder.start_block();
    for (const float* const block_end = x + task.blocks.size; x < block_end; x += code_lanes) {
      for (int r = 0; r < Rows; ++r) {
        FloatLanes weights;
        decoders[r].decode(weights);
        for (int t = 0; t < Tokens; ++t) {
          FloatLanes inputs;
          std::memcpy(&inputs, x + t * task.depth, sizeof(inputs));
          sums[r][t] += inputs * weights;
        }
      }
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int t = 0; t < Tokens; ++t) {
      float total = 0;
      for (int lane = 0; lane < code_lanes; ++lane) total += sums[r][t][lane];
      task.y[(token + t) * task.y_stride + std::min(row + r, end_row - 1)] = total;
    }
  }
}

template <int Bits>
[[gnu::always_inline]] inline void run_rows_of(const RowsTask& task, std::int64_t begin,
                                               std::int64_t end) {
  for (std::int64_t row = begin; row < end && !task.x; ++row) decode_row<Bits>(task, row);
  for (std::int64_t row = begin; row < end && task.x; row += most_tile_rows) {
    std::int64_t token = 0;
    for (; token + tile_tokens <= task.tokens; token += tile_tokens) {
      for (std::int64_t pair = row; pair < std::min(row + most_tile_rows, end); pair += 2)
        multiply_tile<Bits, tile_tokens, 2>(task, token, pair, end);
    }
    for (; token < task.tokens; ++token)
      multiply_tile<Bits, 1, most_tile_rows>(task, token, row, end);
  }
}

[[gnu::always_inline]] inline void run_rows(const RowsTask& task, std::int64_t begin,
                                            std::int64_t end) {
  if (task.blocks.bits == 2) run_rows_of<2>(task, begin, end);
  if (task.blocks.bits == 4) run_rows_of<4>(task, begin, end);
  if (task.blocks.bits == 8) run_rows_of<8>(task, begin, end);
}

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] void run_rows_with_avx2(const RowsTask& task, std::int64_t begin,
                                                    std::int64_t end) {
  run_rows(task, begin, end);
}
#endif

void run_on_all_threads(const RowsTask& task, std::int64_t rows) {
  parallel_for(rows, std::max<std::int64_t>(task_elements / task.depth, most_tile_rows),
               [&](std::int64_t begin, std::int64_t end) {
#if defined(__x86_64__)
                 if (cpu_target().starts_with("avx")) return run_rows_with_avx2(task, begin, end);
#endif
                 run_rows(task, begin, end);
               });
}

/// Takes x as f32, and the weight's bytes. Its gradient is that of its definition.
struct ExactBlockLinear : Op {
  explicit ExactBlockLinear(ExactBlocks layout) : blocks(layout) {}

  std::string_view name() const override { return "exact_block_linear"; }
  Traits traits() const override { return {.contiguous = Positions::all(), .pure = true}; }
  OpParameters parameters() const override {
    return {{"bits", blocks.bits}, {"size", blocks.size}};
  }

  Specs outputs(const Specs& in) const override {
    Shape shape = in[0].shape;
    shape.back() = in[1].size(0);
    return {Spec(DType::f32, shape)};
  }

  bool cpu(const Tensors& in, const Tensors& out) const override {
    const std::int64_t depth = in[0].size(-1);
    const std::int64_t rows = in[1].size(0);
    const std::int64_t tokens = in[0].numel() / depth;
    if (tokens == 0) return true;
    const RowsTask whole{blocks, static_cast<const std::uint8_t*>(in[1].const_data_ptr()),
                         depth,  static_cast<const float*>(in[0].const_data_ptr()),
                         tokens, out[0].data<float>(),
                         rows};
    if (tokens <= most_tokens_without_slabs) {
      run_on_all_threads(whole, rows);
      return true;
    }
    const Autocast exactly({});
    const Tensor slab =
        empty({std::min(rows, std::max<std::int64_t>(slab_elements / depth, 256)), depth});
    for (std::int64_t first = 0; first < rows; first += slab.size(0)) {
      const std::int64_t count = std::min(slab.size(0), rows - first);
      run_on_all_threads({blocks, whole.row(first), depth, nullptr, 0, slab.data<float>(), depth},
                         count);
      out[0].narrow(-1, first, count).copy_(linear(in[0], slab.narrow(0, 0, count)));
    }
    return true;
  }

  Tensors definition(const Tensors& in) const override {
    return {
        linear(in[0], QuantizedTensor(blocks.format(), {in[1].size(0), in[0].size(-1)}, in[1]))};
  }

  ExactBlocks blocks;
};

}  // namespace

const BlockFormat& ExactBlocks::format() const {
  static std::mutex mutex;
  static std::map<std::pair<int, std::int64_t>, BlockFormat> formats;
  const std::lock_guard lock(mutex);
  const auto decode = [this](const BlockBytes& block, const tile::Value& i) {
    const int per_byte = 8 / bits;
    const tile::Value byte = block.u8(static_cast<int>(header_bytes) + i / per_byte);
    const tile::Value code = (byte >> (i % per_byte * bits)) & ((1 << bits) - 1);
    return (cast(code, DType::f32) - block.f32(4)) * block.f32(0);
  };
  return formats
      .try_emplace({bits, size}, fmt::format("b{}_{}", bits, size), size, block_bytes(), decode)
      .first->second;
}

Tensor ExactBlocks::linear(const Tensor& x, const QuantizedTensor& weight,
                           const Tensor& bias) const {
  // The general product refuses operands that do not go together.
  if (!x.device().is_cpu() || widened(x).dtype() != DType::f32 || weight.shape().size() != 2 ||
      x.dim() == 0 || x.size(-1) != weight.size(1) || x.size(-1) == 0 || weight.is_interleaved()) {
    return weft::linear(x, weight, bias);
  }
  const Tensor y = apply(ExactBlockLinear(*this), {widened(x), weight.data()})[0];
  return (bias.defined() ? y + widened(bias) : y).to(x.dtype());
}

}  // namespace weft::onnx
