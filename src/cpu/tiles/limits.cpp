#include "cpu/tiles/limits.h"

#include <limits>

#include "tile/simplify.h"

namespace weft::cpu {
namespace {

using tile::Opcode;

bool is_neutral(const tile::Instruction& value, Opcode combiner) {
  if (value.opcode != Opcode::constant) return false;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double number = value.immediate.to_double();
  if (combiner == Opcode::max) return number == -infinity;
  if (combiner == Opcode::min) return number == infinity;
  return combiner == Opcode::add && number == 0;
}

}  // namespace

std::optional<tile::Function> with_limited_reductions(tile::Function function) {
  std::vector<tile::Instruction>& body = function.body;
  bool has_any = false;
  for (tile::Instruction& reduction : body) {
    if (reduction.opcode != Opcode::reduce) continue;
    const tile::Instruction& select = body[reduction.operands[0]];
    if (select.opcode != Opcode::select) continue;
    tile::ValueId mask = select.operands[0];
    while (body[mask].opcode == Opcode::reshape) mask = body[mask].operands[0];
    if (body[mask].opcode != Opcode::lt) continue;
    const tile::ValueId limit = body[mask].operands[1];
    const bool is_fixed = group_of(body[limit].opcode) == tile::OpcodeGroup::input ||
                          body[limit].opcode == Opcode::size;
    if (is_fixed && body[body[mask].operands[0]].opcode == Opcode::arange &&
        body[select.operands[1]].shape == select.shape &&
        is_neutral(body[select.operands[2]], reduction.combiner)) {
      reduction.operands = {select.operands[1], limit, select.operands[2]};
      has_any = true;
    }
  }
  if (!has_any) return {};
  return tile::without_dead_code(function);
}

}  // namespace weft::cpu
