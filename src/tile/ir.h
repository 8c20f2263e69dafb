#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <weft/error.h>
#include <weft/scalar.h>

// The kernel language's intermediate form: typed SSA. An elementwise op is a function on scalars.

namespace weft::tile {

/// The meanings given here hold on every device. Integers wrap around.
enum class Opcode : std::uint8_t {
  parameter,  ///< The argument whose position is the immediate.
  constant,   ///< The immediate.

  cast,   ///< As `Tensor::to`.
  check,  ///< Reports the failure that the immediate numbers, unless its operand is true.
  neg,
  abs,
  bit_not,
  floor,
  ceil,
  round,  ///< To the nearest integer, and halves to the even one.
  trunc,
  sqrt,
  exp,
  expm1,
  log,
  log2,
  log1p,
  sin,
  cos,
  tanh,
  erf,

  add,
  sub,
  mul,
  div,  ///< For integers it truncates, and dividing by 0 gives 0.
  rem,  ///< What a truncating division leaves. For integers, dividing by 0 leaves 0.
  pow,
  atan2,
  min,  ///< NaN if either is NaN.
  max,  ///< NaN if either is NaN.
  bit_and,
  bit_or,
  bit_xor,
  eq,
  ne,
  lt,
  le,

  select,  ///< The second operand if the first is true, and otherwise the third.
};

constexpr int operand_count(Opcode opcode) {
  if (opcode < Opcode::cast) return 0;
  if (opcode < Opcode::add) return 1;
  return opcode < Opcode::select ? 2 : 3;
}

constexpr bool is_comparison(Opcode opcode) { return opcode >= Opcode::eq && opcode <= Opcode::le; }

std::string_view to_string(Opcode opcode);

/// A value is known by the position of the instruction that computes it.
using ValueId = int;

struct Instruction {
  bool operator==(const Instruction&) const = default;

  Opcode opcode;
  DType type;  ///< bool, i32, i64, f32 or f64.
  std::array<ValueId, 3> operands = {};
  Scalar immediate = {};
};

/// The error that a `check` reports.
struct Failure {
  ErrorKind kind;
  std::string message;
};

struct Function {
  DType type_of(ValueId value) const { return body[value].type; }

  /// The parameters come first, in order, and every operand comes before its use.
  std::vector<Instruction> body;
  int parameter_count = 0;
  std::vector<ValueId> results;
  std::vector<Failure> failures;
};

/// One instruction a line, such as `%2: f32 = mul %0 %1`.
std::string to_string(const Function& function);

}  // namespace weft::tile
