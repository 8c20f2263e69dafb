#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tile/ir.h"

// The generator's low-level IR: SSA on whole vectors, where an operation is about one instruction.

namespace weft::cpu::generator {

struct Machine {
  /// Of 32 bits. One step of a loop takes this many elements, so a 64-bit value is two vectors.
  int lanes;
  int vector_registers;
  /// Without any, a mask is a vector whose lanes are all ones or all zeros.
  int mask_registers;
};

inline constexpr Machine avx2 = {8, 16, 0};
inline constexpr Machine avx512 = {16, 32, 7};

/// A node's operands are `a`, `b` and `c`, and `width` is the size of a lane, unless stated.
enum class Op : std::uint8_t {
  // These are in memory, at the byte `immediate` of the constants, and are loaded where needed.
  constant,  ///< The same in all lanes.
  table,     ///< A whole vector.

  // These access `stream`, whose elements have `width` bytes and lie side by side in the vector.
  // They start `immediate` elements after the loop's position, and `b` is an optional mask.
  load,
  store,
  load_uniform,
  store_uniform,

  remaining,        ///< The elements from the loop's position to the row's end, as i32.
  accumulator,      ///< Reads the register `immediate`, which lasts from one step to the next.
  set_accumulator,  ///< Writes it.
  fail_if,          ///< Returns `immediate` if any lane of the mask is set.
  leave_if,         ///< Leaves the loop, with this step not taken, likewise.
  /// Applies the `LaneFunction` in `immediate` to `a` and `b`. If `c` is given, only its lanes
  /// count.
  call,

  // clang-format off
  float_add, float_sub, float_mul, float_div, float_sqrt,
  float_min, float_max,  ///< `b` if either is NaN.
  float_round,           ///< In the `Rounding` of `immediate`.
  float_compare,         ///< By the `Predicate` in `immediate`.
  float_scale,           ///< a 2^b. Only AVX-512 has it.
  mul_add,               ///< a b + c, rounded once.
  neg_mul_add,           ///< c - a b, likewise.

  int_add, int_sub, int_equal, int_greater,
  int_mul,  ///< With a `width` of 8, of the lanes' unsigned low halves.
  shift_left, shift_right,  ///< By `b`, or without it by `immediate`. Zeros come in.

  bit_and, bit_or, bit_xor,  ///< These also take masks.
  and_not,                   ///< ~a & b
  bit_select,                ///< (a & b) | (~a & c). Only AVX-512 has it.
  select,                    ///< Each lane from `b` where the mask is set, and otherwise from `c`.

  // Widening takes the first lanes of `a`, and narrowing gives a lower half.
  u8_to_i32, i8_to_i32, u16_to_i32, i16_to_i32, i32_to_i64, i32_to_f32, i32_to_f64,
  f16_to_f32, f32_to_f16, f32_to_f64, f64_to_f32,
  f32_to_i32, f64_to_i32,  ///< They truncate, and give the lowest i32 for what does not fit.
  // clang-format on

  upper_half,     ///< Of a vector or a mask, as the lower half.
  join,           ///< The lower halves of `a` and then of `b`.
  permute,        ///< The 32-bit lanes of `a` that `b` names.
  shuffle_bytes,  ///< The bytes of `a` that `b` names, within each 16.
};

// The values are those of x86.
enum class Rounding : std::uint8_t { nearest, down, up, toward_zero };
enum class Predicate : std::uint8_t {
  equal = 0,
  less = 1,
  less_or_equal = 2,
  unordered = 3,
  not_equal = 4
};

/// Replaces each element in the `bytes` of `x` with a function of it and of that in `y`.
using LaneFunction = void (*)(void* x, const void* y, int bytes);

using NodeId = int;
inline constexpr NodeId no_node = -1;

struct Node {
  bool operator==(const Node&) const = default;

  Op op;
  int width = 4;
  std::array<NodeId, 3> in = {no_node, no_node, no_node};
  std::int64_t immediate = 0;
  bool is_mask = false;
  int stream = 0;
};

constexpr bool is_in_constants(Op op) { return op == Op::constant || op == Op::table; }

/// Those that do are run for their effect, and have no value.
constexpr bool has_effect(Op op) {
  return op == Op::store || op == Op::store_uniform || op == Op::set_accumulator ||
         op == Op::fail_if || op == Op::leave_if;
}

/// Nodes that run one after the other.
using Sequence = std::vector<NodeId>;

/// One loop over a row. Its sequences may use values from their own and from any `before`.
struct Stage {
  Sequence before = {};  ///< What is computed once for the row.
  /// Like `unrolled`, but it leaves at the first step with an unusual element, such as one that
  /// needs the costly side of a `select`. It may be empty.
  Sequence shortcut = {};
  /// While there are enough elements left, this takes `copies` steps at once.
  Sequence unrolled = {};
  int copies = 1;
  Sequence single = {};
  Sequence partial = {};  ///< The last step, for fewer elements than there are lanes.
};

/// For each row, the stages run in order.
struct VectorProgram {
  Machine machine;
  std::vector<Node> nodes = {};  ///< Every operand comes before its use.
  std::vector<Stage> stages = {};
  std::vector<std::uint32_t> constants = {};
  std::vector<tile::Failure> failures = {};
  int stream_count = 0;
  int kept_rows = 0;  ///< The last streams are scratch rows, from one stage to a later one.
  /// The stream of a result whose memory can serve as the first of those rows, or -1.
  int spare_result = -1;
  int accumulators = 0;
};

}  // namespace weft::cpu::generator
