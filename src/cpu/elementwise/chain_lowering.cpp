// From instructions to the links of a chain. A value is stored only if something reads it from
// memory.

#include <algorithm>

#include "cpu/elementwise/chain.h"

namespace weft::cpu {
namespace {

using tile::Opcode;
using tile::ValueId;

/// The operation for an opcode if the accumulator holds its first operand, and if it holds the
/// second.
struct ChainOps {
  ChainOp first;
  ChainOp second = first;
};

constexpr ChainOps chain_ops_for(Opcode opcode) {
  // clang-format off
  switch (opcode) {
    case Opcode::cast: return {ChainOp::none};
    case Opcode::neg: return {ChainOp::neg};
    case Opcode::abs: return {ChainOp::abs};
    case Opcode::sqrt: return {ChainOp::sqrt};
    case Opcode::exp: return {ChainOp::exp};
    case Opcode::tanh: return {ChainOp::tanh};
    case Opcode::erf: return {ChainOp::erf};
    case Opcode::add: return {ChainOp::add};
    case Opcode::mul: return {ChainOp::mul};
    case Opcode::eq: return {ChainOp::eq};
    case Opcode::ne: return {ChainOp::ne};
    case Opcode::sub: return {ChainOp::sub, ChainOp::sub_swapped};
    case Opcode::div: return {ChainOp::div, ChainOp::div_swapped};
    case Opcode::min: return {ChainOp::min, ChainOp::min_swapped};
    case Opcode::max: return {ChainOp::max, ChainOp::max_swapped};
    case Opcode::lt: return {ChainOp::lt, ChainOp::lt_swapped};
    case Opcode::le: return {ChainOp::le, ChainOp::le_swapped};
    case Opcode::select: return {ChainOp::select};
    default: return {ChainOp::call};
  }
  // clang-format on
}

}  // namespace

bool Chain::can_run(const tile::Function& function) {
  const auto is_f32 = [&](ValueId id) { return function.type_of(id) == DType::f32; };
  const auto fits = [&](const tile::Instruction& instruction) {
    const auto& operands = instruction.operands;
    const int conditions = instruction.opcode == Opcode::select ? 1 : 0;
    return (instruction.type == DType::f32 || is_comparison(instruction.opcode)) &&
           std::all_of(operands.begin() + conditions, operands.end(), is_f32);
  };
  return std::ranges::all_of(function.body, fits) && std::ranges::all_of(function.results, is_f32);
}

Chain::Chain(const tile::Function& function, std::span<const ValueId> instructions,
             std::span<const InstructionLoop> loops, const Block* known) {
  SmallVector<bool, 64> is_read(function.body.size(), false);
  for (const ValueId result : function.results) is_read[result] = true;
  const auto reading = [&](ChainOp op, ValueId a, ValueId b) {
    is_read[a] = is_read[b] = true;
    return Link{op, a, b};
  };

  ValueId held = -1;
  for (const ValueId id : instructions) {
    const auto& operands = function.body[id].operands;
    ValueId a = operands[0];
    const ValueId b = operands.back();
    auto [first, second] = chain_ops_for(function.body[id].opcode);
    if (first == ChainOp::select && known[a].uniform()) {
      a = *static_cast<const std::uint8_t*>(known[a].data()) != 0 ? operands[1] : b;
      first = ChainOp::none;
    }
    if (first == ChainOp::call) {
      links_.push_back(reading(first, a, b));
      links_.back().result = id;
      links_.back().loop = loops[id];
      held = id;
      continue;
    }
    if (operands.size() == 2 && held == b && held != a) {
      links_.push_back(reading(second, a, a));
    } else if (first == ChainOp::select && held == b) {
      links_.push_back(reading(ChainOp::keep_unless, a, operands[1]));
    } else if (first == ChainOp::select && held == operands[1]) {
      links_.push_back(reading(ChainOp::keep_if, a, b));
    } else {
      if (first == ChainOp::mul && a == b) {
        links_.push_back({ChainOp::square});
      } else {
        const bool takes_more = first != ChainOp::none && operands.size() > 1;
        links_.push_back(takes_more ? reading(first, operands[1], b) : Link{first});
      }
      if (held != a) {
        links_.back().loaded = a;
        is_read[a] = true;
      }
    }
    links_.back().stored = held = id;
  }
  for (Link& link : links_) {
    if (link.stored >= 0 && !is_read[link.stored]) link.stored = -1;
  }
}

}  // namespace weft::cpu
