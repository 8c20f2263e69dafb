#include "tile/ir.h"

#include "core/fail.h"

namespace weft::tile {

std::string_view to_string(Opcode opcode) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"parameter", "constant", "cast",  "check", "neg", "abs",   "bit_not", "floor",
       "ceil",      "round",    "trunc", "sqrt",  "exp", "expm1", "log",     "log2",
       "log1p",     "sin",      "cos",   "tanh",  "erf", "add",   "sub",     "mul",
       "div",       "rem",      "pow",   "atan2", "min", "max",   "bit_and", "bit_or",
       "bit_xor",   "eq",       "ne",    "lt",    "le",  "select"});
  static_assert(names.size() == static_cast<std::size_t>(Opcode::select) + 1);
  return names[static_cast<std::size_t>(opcode)];
}

std::string to_string(const Function& function) {
  std::string text;
  ValueId id = 0;
  for (const Instruction& instruction : function.body) {
    const int count = operand_count(instruction.opcode);
    text += fmt::format("%{}: {} = {}", id++, instruction.type, to_string(instruction.opcode));
    for (int i = 0; i < count; ++i) text += fmt::format(" %{}", instruction.operands[i]);
    if (count == 0) text += fmt::format(" {}", instruction.immediate);
    if (instruction.opcode == Opcode::check) {
      text += fmt::format(" \"{}\"", function.failures[instruction.immediate.to_integer()].message);
    }
    text += '\n';
  }
  text += "return";
  for (const ValueId result : function.results) text += fmt::format(" %{}", result);
  return text + '\n';
}

}  // namespace weft::tile
