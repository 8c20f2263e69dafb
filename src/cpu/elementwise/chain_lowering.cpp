// From instructions to the links of a chain. A value is stored only if something reads it from
// memory.

#include <algorithm>

#include "cpu/elementwise/chain.h"

namespace weft::cpu {
namespace {

using tile::Opcode;
using tile::ValueId;
using Move = Chain::Move;

/// An opcode's move when the accumulator holds its first operand, and when it holds the second.
struct Moves {
  Move first;
  Move second = first;
};

constexpr Moves moves_for(Opcode opcode) {
  // clang-format off
  switch (opcode) {
    case Opcode::cast: return {Move::none};
    case Opcode::neg: return {Move::neg};
    case Opcode::abs: return {Move::abs};
    case Opcode::sqrt: return {Move::sqrt};
    case Opcode::exp: return {Move::exp};
    case Opcode::tanh: return {Move::tanh};
    case Opcode::erf: return {Move::erf};
    case Opcode::add: return {Move::add};
    case Opcode::mul: return {Move::mul};
    case Opcode::eq: return {Move::eq};
    case Opcode::ne: return {Move::ne};
    case Opcode::sub: return {Move::sub, Move::sub_swapped};
    case Opcode::div: return {Move::div, Move::div_swapped};
    case Opcode::min: return {Move::min, Move::min_swapped};
    case Opcode::max: return {Move::max, Move::max_swapped};
    case Opcode::lt: return {Move::lt, Move::lt_swapped};
    case Opcode::le: return {Move::le, Move::le_swapped};
    case Opcode::select: return {Move::select};
    default: return {Move::call};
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
  const auto reading = [&](Move move, ValueId a, ValueId b) {
    is_read[a] = is_read[b] = true;
    return Link{move, a, b};
  };

  ValueId held = -1;
  for (const ValueId id : instructions) {
    const auto& operands = function.body[id].operands;
    ValueId a = operands[0];
    const ValueId b = operands.back();
    auto [first, second] = moves_for(function.body[id].opcode);
    if (first == Move::select && known[a].uniform()) {
      a = *static_cast<const std::uint8_t*>(known[a].data()) != 0 ? operands[1] : b;
      first = Move::none;
    }
    if (first == Move::call) {
      links_.push_back(reading(first, a, b));
      links_.back().result = id;
      links_.back().loop = loops[id];
      held = id;
      continue;
    }
    if (operands.size() == 2 && held == b && held != a) {
      links_.push_back(reading(second, a, a));
    } else if (first == Move::select && held == b) {
      links_.push_back(reading(Move::keep_unless, a, operands[1]));
    } else if (first == Move::select && held == operands[1]) {
      links_.push_back(reading(Move::keep_if, a, b));
    } else {
      if (first == Move::mul && a == b) {
        links_.push_back({Move::square});
      } else {
        const bool takes_more = first != Move::none && operands.size() > 1;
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
