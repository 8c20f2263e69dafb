#include "cpu/elementwise/epilogue.h"

#include <algorithm>
#include <cmath>

namespace weft::cpu {

std::optional<Bounds> Epilogue::take_bounds() const {
  using tile::Opcode;
  const tile::Function& function = loop_.function();
  const auto number_of = [&](tile::ValueId id) {
    const tile::Instruction& source = function.body[id];
    if (source.opcode == Opcode::constant) return source.immediate.to_double();
    return source.opcode == Opcode::parameter && !in_[id].defined() ? numbers_[id].to_double()
                                                                    : NAN;
  };
  const auto is_check = [](const tile::Instruction& each) { return each.opcode == Opcode::check; };
  if (result_.dtype() != DType::f32 || std::ranges::any_of(function.body, is_check)) return {};

  Bounds bounds;
  tile::ValueId value = function.results[0];
  for (const auto& [opcode, bound] :
       {std::pair{Opcode::min, &bounds.high}, std::pair{Opcode::max, &bounds.low}}) {
    const tile::Instruction& instruction = function.body[value];
    if (instruction.opcode != opcode) continue;
    *bound = static_cast<float>(number_of(instruction.operands[1]));
    if (std::isnan(*bound)) return {};
    value = instruction.operands[0];
  }
  if (value >= function.parameter_count || !in_[value].defined() || !in_[value].is_same(result_)) {
    return {};
  }
  has_blocks_ = true;
  return bounds;
}

}  // namespace weft::cpu
