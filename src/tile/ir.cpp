#include "tile/ir.h"

#include <array>

#include "core/axes.h"
#include "core/dtypes.h"
#include "core/fail.h"

namespace weft::tile {
namespace {

bool has_value(Opcode opcode) {
  return !writes_memory(opcode) && opcode != Opcode::check && opcode != Opcode::when &&
         opcode != Opcode::yield && opcode != Opcode::end;
}

std::string describe(const Function& function, ValueId id) {
  const Instruction& instruction = function.body[id];
  const Opcode opcode = instruction.opcode;
  const std::string shape = instruction.shape.empty() ? "" : weft::to_string(instruction.shape);
  std::string text =
      has_value(opcode) ? fmt::format("%{}: {}{} = ", id, instruction.type, shape) : "";
  text += to_string(opcode);
  if (opcode == Opcode::end) return text;
  if (opcode == Opcode::reduce || opcode == Opcode::scan)
    text += fmt::format(" {}", to_string(instruction.combiner));
  if (opcode == Opcode::size || accesses_memory(opcode))
    text += fmt::format(" @{}", instruction.tensor);
  for (const ValueId operand : instruction.operands) text += fmt::format(" %{}", operand);
  if (!instruction.axes.empty()) text += fmt::format(" axes {}", instruction.axes);
  if (opcode < Opcode::cast) text += fmt::format(" {}", instruction.immediate);
  if (opcode == Opcode::loop) text += fmt::format(" step {}", instruction.immediate);
  if (opcode == Opcode::check) {
    text += fmt::format(" \"{}\"", function.failures[instruction.immediate.to_integer()].message);
  }
  return text;
}

}  // namespace

std::int64_t count_of(const Shape& shape) {
  return product(shape, 0, static_cast<int>(shape.size()));
}

DType tile_dtype(DType dtype) { return dtype == DType::boolean ? dtype : compute_dtype(dtype); }

std::string_view to_string(Opcode opcode) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"parameter",   "constant", "cast",      "check",   "bit_cast", "neg",        "abs",
       "bit_not",     "floor",    "ceil",      "round",   "trunc",    "sqrt",       "exp",
       "expm1",       "log",      "log2",      "log1p",   "sin",      "cos",        "tanh",
       "erf",         "add",      "sub",       "mul",     "div",      "rem",        "pow",
       "atan2",       "min",      "max",       "bit_and", "bit_or",   "bit_xor",    "shift_left",
       "shift_right", "eq",       "ne",        "lt",      "le",       "select",     "block_id",
       "size",        "arange",   "broadcast", "reshape", "permute",  "reduce",     "scan",
       "dot",         "load",     "store",     "gather",  "scatter",  "atomic_add", "loop",
       "when",        "carry",    "yield",     "end",     "result"});
  static_assert(names.size() == static_cast<std::size_t>(Opcode::result) + 1);
  return names[static_cast<std::size_t>(opcode)];
}

std::string to_string(const Function& function) {
  std::string text;
  for (std::size_t i = 0; i < function.tensors.size(); ++i) {
    const auto [dtype, dim, is_output] = function.tensors[i];
    text += fmt::format("@{}: {} {} of rank {}\n", i, is_output ? "out" : "in", dtype, dim);
  }
  std::size_t depth = 0;
  for (ValueId id = 0; id < std::ssize(function.body); ++id) {
    const Opcode opcode = function.body[id].opcode;
    if (opcode == Opcode::end) --depth;
    text += std::string(2 * depth, ' ') + describe(function, id) + '\n';
    if (opcode == Opcode::loop || opcode == Opcode::when) ++depth;
  }
  if (function.results.empty()) return text;
  text += "return";
  for (const ValueId result : function.results) text += fmt::format(" %{}", result);
  return text + '\n';
}

}  // namespace weft::tile
