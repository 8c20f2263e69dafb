// A function of one instruction needs no blocks and no buffers: its loop reads and writes the
// tensors directly.

#include <algorithm>
#include <cstring>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "cpu/copy/elements.h"
#include "cpu/elementwise/interpreter.h"

namespace weft::cpu {
namespace {

/// Shorter rows are faster in the general interpreter, which gathers them into blocks.
constexpr std::int64_t least_direct_row = 4 * granule;
/// A shorter row that is broadcast is faster in the general interpreter, which expands it once.
constexpr std::int64_t least_repeated_row = 16 * granule;

/// The number of elements, or 0 if they are not contiguous.
std::int64_t contiguous_count(const Spec& spec) {
  std::int64_t count = 1;
  for (std::size_t axis = spec.shape.size(); axis-- > 0; count *= spec.shape[axis]) {
    if (spec.strides[axis] != count && spec.shape[axis] != 1) return 0;
  }
  return count;
}

/// The operands of a loop at one position.
struct OperandCursor {
  OperandCursor moved(std::int64_t elements) const {
    OperandCursor next = *this;
    next.result += elements * result_size;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto* first = static_cast<const std::byte*>(operands[i].data());
      next.operands[i] = {first + elements * sizes[i], operands[i].uniform()};
    }
    return next;
  }

  void run(std::int64_t count) const { loop(result, operands, count); }

  /// For less than a granule.
  void run_padded(std::int64_t count) const {
    alignas(64) std::byte granules[4][uniform_bytes];
    std::array<Block, 3> padded = operands;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (sizes[i] == 0) continue;
      std::memset(granules[i], 0, uniform_bytes);
      padded[i] = {std::memcpy(granules[i], operands[i].data(), count * sizes[i]), false};
    }
    loop(granules[3], padded, granule);
    std::memcpy(result, granules[3], count * result_size);
  }

  InstructionLoop loop;
  std::byte* result;
  int result_size;
  std::array<Block, 3> operands = {};
  std::array<int, 3> sizes = {};  ///< Of an element, in bytes. 0 for a uniform operand.
};

/// An operand that is contiguous or broadcast within each row, and has any strides between rows.
struct RowOperand {
  int position;
  Elements elements;
  Broadcaster broadcast;
};

/// The same columns of some rows.
struct Rectangle {
  std::int64_t row;
  std::int64_t end_row;
  std::int64_t column;
  std::int64_t width;
};

/// Runs the first rows of `area`, as long as each operand's rows are evenly spaced, and returns
/// their number.
std::int64_t run_even_rows(const OperandCursor& start, std::span<const RowOperand> by_row,
                           std::int64_t length, const Rectangle& area, bool is_in_place) {
  alignas(64) std::byte granules[3][uniform_bytes];
  OperandCursor at = start.moved(area.row * length + area.column);
  std::array<std::int64_t, 3> pitches = {};
  std::array<Broadcaster, 3> broadcasters = {};
  std::array<const std::byte*, 3> sources = {};
  for (std::size_t i = 0; i < sources.size(); ++i) {
    sources[i] = static_cast<const std::byte*>(at.operands[i].data());
    pitches[i] = length * at.sizes[i];
  }
  std::int64_t rows = area.end_row - area.row;
  for (const auto& [i, elements, broadcast] : by_row) {
    const Elements::EvenRows even = elements.rows_at(area.row * length, length);
    rows = std::min(rows, even.count);
    at.sizes[i] = elements.stride() == 0 ? 0 : size_of(elements.dtype());
    at.operands[i] = {granules[i], elements.stride() == 0};
    if (elements.stride() == 0) broadcasters[i] = broadcast;
    sources[i] = even.first + area.column * at.sizes[i];
    pitches[i] = even.pitch;
  }

  const std::int64_t rest = area.width % granule;
  std::byte* const result = at.result;
  for (std::int64_t row = 0; row < rows; ++row) {
    at.result = result + row * length * at.result_size;
#pragma GCC unroll 3
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (at.sizes[i] > 0) at.operands[i] = {sources[i] + row * pitches[i], false};
      if (broadcasters[i]) broadcasters[i](granules[i], sources[i] + row * pitches[i], granule);
    }
    at.run(area.width - rest);
    if (rest > 0 && is_in_place) at.moved(area.width - rest).run_padded(rest);
    if (rest > 0 && !is_in_place) at.moved(area.width - granule).run(granule);
  }
  return rows;
}

void run_by_rows(const OperandCursor& start, std::span<const RowOperand> by_row, std::int64_t count,
                 std::int64_t length, bool is_in_place, std::int64_t grain) {
  const auto run = [&](Rectangle area) {
    while (area.row < area.end_row) {
      area.row += run_even_rows(start, by_row, length, area, is_in_place);
    }
  };
  // A long row is cut into pieces, of which the last takes the remainder.
  const std::int64_t pieces = std::max<std::int64_t>(length / grain, 1);
  parallel_for(
      count / length * pieces, ceil_div(grain, length), [&](std::int64_t begin, std::int64_t end) {
        if (pieces == 1) return run({begin, end, 0, length});
        for (; begin < end; ++begin) {
          const std::int64_t column = begin % pieces * grain;
          const bool is_last = begin % pieces == pieces - 1;
          run({begin / pieces, begin / pieces + 1, column, is_last ? length - column : grain});
        }
      });
}

}  // namespace

bool ElementLoop::run_directly(const Tensors& in, std::span<const Scalar> numbers,
                               const Tensor& out) const {
  const tile::Instruction& instruction = function_.body.back();
  const std::int64_t count = contiguous_count(out.spec());
  if (out.dtype() != instruction.type || count == 0) return false;
  alignas(64) std::byte granules[3][uniform_bytes];
  OperandCursor start{loops_.back(), first_byte(out), size_of(instruction.type)};
  SmallVector<RowOperand, 3> by_row;
  std::int64_t length = count;
  for (int i = 0; i < operand_count(instruction.opcode); ++i) {
    const tile::ValueId id = instruction.operands[i];
    const tile::Instruction& source = function_.body[id];
    const bool is_constant = source.opcode == tile::Opcode::constant;
    if (is_constant || !in[id].defined()) {
      store_scalar(is_constant ? source.immediate : numbers[id], source.type, granules[i]);
    } else {
      const Spec& spec = in[id].spec();
      if (spec.dtype != source.type) return false;
      if (contiguous_count(spec) == count) {
        start.operands[i] = {first_byte(in[id]), false};
        start.sizes[i] = size_of(source.type);
        continue;
      }
      if (spec.numel() != 1) {
        const Elements elements(in[id], out.shape());
        length = std::min(length, elements.run_at(0).length);
        if (elements.period() > 0 && elements.period() < least_repeated_row &&
            count >= parallel_grain)
          return false;
        if (length < least_direct_row || (elements.stride() != 0 && elements.stride() != 1))
          return false;
        by_row.push_back({i, elements, steps_[id].broadcast});
        continue;
      }
      std::memcpy(granules[i], address_of(in[id]), size_of(source.type));
    }
    steps_[id].broadcast(granules[i], granules[i], granule);
    start.operands[i] = {granules[i], true};
  }

  const std::int64_t grain = grain_ * block_size_;
  if (!by_row.empty()) {
    const bool is_in_place = std::ranges::any_of(
        in, [&](const Tensor& input) { return input.defined() && input.shares_storage(out); });
    run_by_rows(start, {by_row.data(), by_row.size()}, count, length, is_in_place, grain);
    return true;
  }
  if (count < 2 * grain) {
    start.run(count - count % granule);
  } else {
    parallel_for(count / granule, grain / granule, [&](std::int64_t begin, std::int64_t end) {
      start.moved(begin * granule).run((end - begin) * granule);
    });
  }
  if (const std::int64_t rest = count % granule) start.moved(count - rest).run_padded(rest);
  return true;
}

}  // namespace weft::cpu
