// A scalar function's Jacobian is one number, so forward-mode and reverse-mode differentiation both
// give its gradient. Forward mode is safer: `select` then picks between finished derivatives, so an
// infinity in the branch not taken is never multiplied by zero, which would give NaN.

#include "tile/derivative.h"

#include <cmath>
#include <numbers>

#include <weft/tile/math.h>

#include "tile/emitter.h"

namespace weft::tile {
namespace {

/// A value's forward-mode derivative. An empty one is an exact zero, which costs no instruction.
using Tangent = std::optional<Value>;

/// The tangent of `y = opcode(x)`, given the tangent `t` of `x`.
Tangent unary_tangent(Opcode opcode, Value x, Value y, Value t) {
  switch (opcode) {
    case Opcode::cast:
      return cast(t, y.dtype());
    case Opcode::neg:
      return -t;
    case Opcode::abs:
      return t * sign(x);
    case Opcode::sqrt:
      return t / (y + y);
    case Opcode::exp:
      return t * y;
    case Opcode::expm1:
      return t * (y + 1);
    case Opcode::log:
      return t / x;
    case Opcode::log2:
      return t / (x * std::numbers::ln2);
    case Opcode::log1p:
      return t / (x + 1);
    case Opcode::sin:
      return t * cos(x);
    case Opcode::cos:
      return -t * sin(x);
    case Opcode::tanh:
      return t * (1 - square(y));
    case Opcode::erf:
      return t * exp(-square(x)) * (2 * std::numbers::inv_sqrtpi);
    default:
      return std::nullopt;  // Rounding and bit operations have a zero derivative.
  }
}

/// One operand's term in the tangent of `y = opcode(a, b)`. `t` is the tangent of `a` if `first`,
/// and otherwise of `b`.
Value binary_tangent(Opcode opcode, Value a, Value b, Value y, Value t, bool first) {
  switch (opcode) {
    case Opcode::add:
      return t;
    case Opcode::sub:
      return first ? t : -t;
    case Opcode::mul:
      return t * (first ? b : a);
    case Opcode::div:
      return first ? t / b : -t * (a / b / b);
    case Opcode::rem:
      return first ? t : -t * round((a - y) / b);
    case Opcode::pow:
      // The limits at 0, where the formulas give 0 times infinity.
      return first ? where(b == 0, 0, t * b * pow(a, b - 1))
                   : where((a == 0) & (b >= 0), 0, t * y * log(a));
    case Opcode::atan2: {
      const Value radius_squared = square(a) + square(b);
      return where(radius_squared == 0, 0, t * (first ? b : -a) / radius_squared);
    }
    default: {
      // The operands of min and max share the gradient where they are equal.
      const Value loses = first == (opcode == Opcode::max) ? a < b : b < a;
      return where(loses, 0, where(a == b, t * 0.5, t));
    }
  }
}

Tangent tangent_of(const Instruction& instruction, Value y, const Values& values,
                   const std::vector<Tangent>& tangents) {
  const int count = operand_count(instruction.opcode);
  if (count == 0 || !is_floating_point(instruction.type)) return std::nullopt;
  const ValueId a = instruction.operands[0];
  const ValueId b = instruction.operands[count > 1 ? 1 : 0];
  if (count == 3) {
    const ValueId c = instruction.operands[2];
    if (!tangents[b] && !tangents[c]) return std::nullopt;
    return where(values[a], tangents[b].value_or(0), tangents[c].value_or(0));
  }
  Tangent total;
  for (int i = 0; i < count; ++i) {
    const Tangent& t = tangents[instruction.operands[i]];
    if (!t) continue;
    if (count == 1) return unary_tangent(instruction.opcode, values[a], y, *t);
    const Value part = binary_tangent(instruction.opcode, values[a], values[b], y, *t, i == 0);
    total = total ? *total + part : part;
  }
  return total;
}

}  // namespace

std::vector<DType> gradient_parameters(const Function& function) {
  std::vector<DType> types(function.parameter_count + 2, function.type_of(function.results[0]));
  for (ValueId id = 0; id < function.parameter_count; ++id) types[id] = function.type_of(id);
  return types;
}

std::optional<Function> derivative(const Function& function, int parameter) {
  Emitter emitter(gradient_parameters(function));
  const Values arguments = emitter.parameters();
  const ValueId result = function.results[0];
  Values values(arguments.begin(), arguments.end() - 2);
  std::vector<Tangent> tangents(values.size());
  tangents[parameter] = cast(arguments.back(), function.type_of(parameter));

  for (ValueId id = function.parameter_count; id <= result; ++id) {
    const Instruction& instruction = function.body[id];
    // The forward pass has made the checks, and has computed the result.
    if (instruction.opcode == Opcode::check) {
      values.emplace_back(true);
    } else {
      values.push_back(id == result ? arguments[function.parameter_count]
                                    : replay(function, instruction, values));
    }
    tangents.push_back(tangent_of(instruction, values.back(), values, tangents));
  }
  const Tangent& change = tangents[result];
  if (!change) return std::nullopt;
  return emitter.finish({cast(*change, function.type_of(parameter))});
}

}  // namespace weft::tile
