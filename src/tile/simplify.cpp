#include "tile/simplify.h"

namespace weft::tile {
namespace {

Narrowed prune(const Function& function, bool keep_parameters) {
  const auto count = static_cast<ValueId>(function.body.size());
  std::vector<bool> live(count);
  for (const ValueId result : function.results) live[result] = true;
  for (ValueId id = count - 1; id >= 0; --id) {
    const Instruction& instruction = function.body[id];
    if (instruction.opcode == Opcode::check) live[id] = true;
    if (instruction.opcode == Opcode::parameter && keep_parameters) live[id] = true;
    if (!live[id]) continue;
    for (int i = 0; i < operand_count(instruction.opcode); ++i)
      live[instruction.operands[i]] = true;
  }

  Narrowed pruned;
  pruned.function.failures = function.failures;
  std::vector<ValueId> renamed(count);
  for (ValueId id = 0; id < count; ++id) {
    if (!live[id]) continue;
    Instruction instruction = function.body[id];
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      instruction.operands[i] = renamed[instruction.operands[i]];
    }
    if (instruction.opcode == Opcode::parameter) {
      instruction.immediate = pruned.function.parameter_count++;
      pruned.parameters.push_back(id);
    }
    renamed[id] = static_cast<ValueId>(pruned.function.body.size());
    pruned.function.body.push_back(instruction);
  }
  for (const ValueId result : function.results) pruned.function.results.push_back(renamed[result]);
  return pruned;
}

}  // namespace

Function without_dead_code(const Function& function) { return prune(function, true).function; }

Narrowed without_unused_parameters(const Function& function) { return prune(function, false); }

}  // namespace weft::tile
