#include "cpu/generator/passes.h"

#include <algorithm>
#include <utility>

namespace weft::cpu::generator {
namespace {

using tile::Opcode;
using tile::ValueId;

/// Each holds one or two registers throughout its loop.
constexpr std::size_t most_reductions = 3;

bool is_slow(Opcode opcode) {
  return is_math_function(opcode) || opcode == Opcode::div || opcode == Opcode::rem ||
         opcode == Opcode::pow || opcode == Opcode::atan2;
}

}  // namespace

Passes::Passes(const tile::Function& function, std::span<const StreamForm> forms)
    : passes(1),
      is_costly(function.body.size()),
      kept_row(function.body.size(), -1),
      first_pass(function.body.size(), -1) {
  const std::vector<tile::Instruction>& body = function.body;
  const auto count = static_cast<ValueId>(body.size());
  std::vector<std::size_t> earliest(count);  // The first pass that could have the value.
  std::vector<bool> varies(count);
  for (ValueId id = 0; id < count; ++id) {
    const bool reduces = body[id].opcode == Opcode::reduce;
    varies[id] = id < function.parameter_count && !forms[id].is_uniform;
    for (const ValueId operand : body[id].operands) {
      earliest[id] = std::max(earliest[id], earliest[operand]);
      varies[id] = !reduces && (varies[id] || varies[operand]);
      is_costly[id] =
          varies[id] && (is_costly[id] || is_costly[operand] || is_slow(body[id].opcode));
    }
    if (!reduces) continue;
    while (passes[earliest[id]].reductions.size() == most_reductions) ++earliest[id];
    passes[earliest[id]++].reductions.push_back(id);
    if (earliest[id] == passes.size()) passes.emplace_back();
  }

  for (int number = 0; number < std::ssize(passes); ++number) {
    Pass& pass = passes[number];
    const bool is_last = number + 1 == std::ssize(passes);
    std::vector<bool> is_needed(count);
    for (const ValueId id : pass.reductions) is_needed[body[id].operands[0]] = true;
    for (const ValueId id : function.results) is_needed[id] = is_needed[id] || is_last;
    for (ValueId id = count - 1; id >= 0; --id) {
      // A slow scalar starts as early as it can, so that it is computed beside a loop.
      if (!varies[id] && is_slow(body[id].opcode) && std::cmp_equal(earliest[id], number))
        is_needed[id] = true;
      if (!is_needed[id] && !(is_last && body[id].opcode == Opcode::check)) continue;
      pass.values.push_back(id);
      if (first_pass[id] < 0) first_pass[id] = number;
      if (is_costly[id] && first_pass[id] < number) {
        if (kept_row[id] < 0) kept_row[id] = kept_rows++;
      } else if (body[id].opcode != Opcode::reduce) {
        for (const ValueId operand : body[id].operands) is_needed[operand] = true;
      }
    }
    std::ranges::reverse(pass.values);
  }
}

}  // namespace weft::cpu::generator
