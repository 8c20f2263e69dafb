#include "tile/simplify.h"

#include <algorithm>

namespace weft::tile {
namespace {

/// The instructions that `order` lists, in that order, which must keep the parameters first.
Function rearranged(const Function& function, const std::vector<ValueId>& order) {
  Function result{.tensors = function.tensors, .failures = function.failures};
  std::vector<ValueId> renamed(function.body.size());
  for (const ValueId id : order) {
    renamed[id] = static_cast<ValueId>(result.body.size());
    Instruction& instruction = result.body.emplace_back(function.body[id]);
    for (ValueId& operand : instruction.operands) operand = renamed[operand];
    if (instruction.opcode == Opcode::parameter) instruction.immediate = result.parameter_count++;
  }
  for (const ValueId id : function.results) result.results.push_back(renamed[id]);
  return result;
}

bool may_be_dropped(Opcode opcode) {
  return is_pure(opcode) || opcode == Opcode::load || opcode == Opcode::gather ||
         opcode == Opcode::result;
}

std::vector<ValueId> live_values(const Function& function, bool keep_parameters) {
  std::vector<bool> live(function.body.size());
  std::fill_n(live.begin(), function.parameter_count, keep_parameters);
  for (const ValueId result : function.results) live[result] = true;
  std::vector<ValueId> order;
  for (auto id = static_cast<ValueId>(function.body.size()) - 1; id >= 0; --id) {
    if (!live[id] && may_be_dropped(function.body[id].opcode)) continue;
    order.push_back(id);
    for (const ValueId operand : function.body[id].operands) live[operand] = true;
  }
  std::reverse(order.begin(), order.end());
  return order;
}

}  // namespace

Function without_dead_code(const Function& function) {
  return rearranged(function, live_values(function, true));
}

Function with_parameters_first(const Function& function) {
  std::vector<ValueId> order;
  for (const bool parameters : {true, false}) {
    for (ValueId id = 0; id < std::ssize(function.body); ++id) {
      if ((function.body[id].opcode == Opcode::parameter) == parameters) order.push_back(id);
    }
  }
  return rearranged(function, order);
}

Narrowed without_unused_parameters(const Function& function) {
  std::vector<ValueId> order = live_values(function, false);
  Function narrowed = rearranged(function, order);
  order.resize(narrowed.parameter_count);
  return {std::move(narrowed), std::move(order)};
}

}  // namespace weft::tile
