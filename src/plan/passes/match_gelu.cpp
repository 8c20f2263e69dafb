// GELU is x / 2 * (1 + gate), where the gate is erf(x / sqrt(2)) or else
// tanh(sqrt(2 / pi) * (x + 0.044715 x^3)). People write the factors in any order, so expressions
// are compared as polynomials in x.

#include <array>
#include <cmath>
#include <numbers>

#include <weft/ops/activation.h>

#include "plan/passes/matcher.h"

namespace weft::plan {
namespace {

using tile::Opcode;
/// Its coefficients, from the constant one up.
using Cubic = std::array<double, 4>;

/// Constants in files have f32's precision, and people round them to seven digits.
bool is_close(const std::optional<Cubic>& a, const Cubic& b) {
  for (std::size_t i = 0; a && i < b.size(); ++i) {
    if (!(std::abs((*a)[i] - b[i]) <= 3e-7 * std::abs(b[i]))) return false;
  }
  return a.has_value();
}

struct Expansion {
  /// Nothing if the term is no cubic in `x`.
  std::optional<Cubic> of(const Term& term, int depth = 0) const {
    if (term.number) return Cubic{*term.number};
    if (term.is(x)) return Cubic{0, 1};
    if (term.opcode == gate.opcode && term.step == gate.step && term.value == gate.value)
      return Cubic{gate_value};
    const Opcode opcode = term.opcode;
    if (depth > 6 || (opcode != Opcode::add && opcode != Opcode::mul && opcode != Opcode::div))
      return {};
    const std::optional<Cubic> a = of(matcher.operand_of(term, 0), depth + 1);
    std::optional<Cubic> b = a ? of(matcher.operand_of(term, 1), depth + 1) : std::nullopt;
    if (!a || !b) return {};
    if (opcode == Opcode::div) {
      if (!matcher.operand_of(term, 1).number) return {};
      b = Cubic{1 / (*b)[0]};
    }
    Cubic result = {};
    for (std::size_t i = 0; i < result.size(); ++i) {
      if (opcode == Opcode::add) result[i] = (*a)[i] + (*b)[i];
      for (std::size_t j = 0; opcode != Opcode::add && j < result.size(); ++j) {
        if (i + j < result.size()) result[i + j] += (*a)[i] * (*b)[j];
        if (i + j >= result.size() && (*a)[i] * (*b)[j] != 0) return {};
      }
    }
    return result;
  }

  const Matcher& matcher;
  Tensor x;
  Term gate;
  double gate_value = 0;
};

/// The tensor of which the gate's argument is GELU's polynomial. Undefined if there is none.
Tensor input_of(const Matcher& matcher, const Term& gate) {
  constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Cubic wanted = gate.opcode == Opcode::erf ? Cubic{0, std::numbers::sqrt2 / 2}
                                                  : Cubic{0, slope, 0, 0.044715 * slope};
  const Term argument = matcher.operand_of(gate, 0);
  Term x = argument;
  for (int depth = 0; depth < 5 && tile::operand_count(x.opcode) == 2; ++depth) {
    const Term left = matcher.operand_of(x, 0);
    x = left.number ? matcher.operand_of(x, 1) : left;
    if (x.tensor.defined() && is_close(Expansion{matcher, x.tensor, gate}.of(argument), wanted))
      return x.tensor;
  }
  return {};
}

}  // namespace

void match_gelu(Matcher& matcher, int position) {
  if (!matcher.function_of(position)) return;
  const Term gate = matcher.term_of(matcher.step(position).out[0]);
  if (gate.opcode != Opcode::erf && gate.opcode != Opcode::tanh) return;
  const Tensor x = input_of(matcher, gate);
  int root = position;
  for (int i = 0; i < 3 && x.defined(); ++i) {
    root = matcher.only_reader_of(root);
    if (root < 0) return;
    const Term term = matcher.term_of(matcher.step(root).out[0]);
    // So few steps are at most a cubic in the gate too, which four of its values settle.
    bool is_gelu = term.tensor.dtype() == x.dtype() && term.tensor.shape() == x.shape();
    for (const double value : {-1, 0, 1, 2})
      is_gelu =
          is_gelu && is_close(Expansion{matcher, x, gate, value}.of(term), {0, (1 + value) / 2});
    if (!is_gelu) continue;
    const auto form =
        gate.opcode == Opcode::erf ? GeluApproximation::none : GeluApproximation::tanh;
    // In f64, constants that are right to seven digits make another function.
    if (x.dtype() != DType::f64)
      matcher.replace(root, {x}, [&] { return Tensors{gelu(x, {form})}; });
    return;
  }
}

}  // namespace weft::plan
