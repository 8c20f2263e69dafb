#include "tile/builder.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/fail.h"

namespace weft::tile {
namespace {

bool takes(Opcode opcode, DType type) {
  switch (opcode) {
    case Opcode::select:
      return true;
    case Opcode::bit_not:
    case Opcode::bit_and:
    case Opcode::bit_or:
    case Opcode::bit_xor:
      return !is_floating_point(type);
    default:
      const bool is_real =
          opcode == Opcode::atan2 || (opcode >= Opcode::sqrt && opcode < Opcode::add);
      return is_real ? is_floating_point(type) : type != DType::boolean;
  }
}

bool is_rounding(Opcode opcode) { return opcode >= Opcode::floor && opcode <= Opcode::trunc; }

const Value& first_typed(Opcode opcode, const Values& operands, std::size_t from) {
  for (std::size_t i = from; i < operands.size(); ++i) {
    if (!operands[i].is_number()) return operands[i];
  }
  fail(ErrorKind::dtype, "the operands of {} are all plain numbers", to_string(opcode));
}

DType value_type(DType type) {
  if (type != DType::boolean && type != compute_dtype(type)) {
    fail(ErrorKind::dtype, "kernels compute in bool, i32, i64, f32 or f64, and not in {}", type);
  }
  return type;
}

void require_condition(Value condition) {
  if (condition.type() != DType::boolean) {
    fail(ErrorKind::dtype, "a condition must be bool, got {}", condition.type());
  }
}

}  // namespace

Builder& Value::builder() const {
  if (!builder_) fail(ErrorKind::dtype, "the plain number {} has no type", number_);
  return *builder_;
}

DType Value::type() const { return builder().function().type_of(id_); }

Builder::Builder(const std::vector<DType>& parameter_types) {
  for (const DType type : parameter_types) {
    append({Opcode::parameter, value_type(type), {}, function_.parameter_count++});
  }
}

Values Builder::parameters() {
  Values values;
  for (ValueId id = 0; id < function_.parameter_count; ++id) values.emplace_back(*this, id);
  return values;
}

Value Builder::append(const Instruction& instruction) {
  std::vector<Instruction>& body = function_.body;
  const auto id =
      static_cast<ValueId>(std::find(body.begin(), body.end(), instruction) - body.begin());
  if (id == std::ssize(body)) body.push_back(instruction);
  return {*this, id};
}

Value Builder::constant(Scalar number, DType type) {
  require_fits(number, value_type(type));
  const Scalar value = is_floating_point(type) ? Scalar(number.to_double()) : number.to_integer();
  return append({Opcode::constant, type, {}, value});
}

Value Builder::cast(Value x, DType type) {
  if (x.is_number()) return constant(x.number(), type);
  return x.type() == type ? x : append({Opcode::cast, value_type(type), {x.id()}});
}

Value Builder::check(Value condition, const Failure& failure) {
  require_condition(condition);
  function_.failures.push_back(failure);
  return append({Opcode::check, DType::boolean, {condition.id()}, function_.failures.size() - 1});
}

bool Builder::is_one(Value x) const {
  const Instruction& source = function_.body[x.id()];
  return source.opcode == Opcode::constant && source.immediate.to_double() == 1;
}

Value Builder::emit(Opcode opcode, Values operands) {
  const std::size_t first = opcode == Opcode::select ? 1 : 0;
  if (opcode == Opcode::select) require_condition(operands[0]);
  const DType type = first_typed(opcode, operands, first).type();
  if (!takes(opcode, type)) fail(ErrorKind::dtype, "{} does not take {}", to_string(opcode), type);

  Instruction instruction{opcode, is_comparison(opcode) ? DType::boolean : type};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Value& operand = operands[i];
    if (operand.is_number()) operand = constant(operand.number(), type);
    if (&operand.builder() != this) fail(ErrorKind::argument, "a value is from another kernel");
    if (i >= first && operand.type() != type) {
      fail(ErrorKind::dtype, "the operands of {} differ: {} and {}", to_string(opcode), type,
           operand.type());
    }
    instruction.operands[i] = operand.id();
  }

  // Only identities that hold for every bit pattern: x + 0 would change -0, and x * 0 NaN.
  if (is_rounding(opcode) && is_integer(type)) return operands[0];
  if ((opcode == Opcode::mul || opcode == Opcode::div) && is_one(operands[1])) return operands[0];
  if (opcode == Opcode::mul && is_one(operands[0])) return operands[1];
  return append(instruction);
}

Value Builder::replay(const Function& source, const Instruction& instruction,
                      const Values& earlier) {
  Values operands;
  for (int i = 0; i < operand_count(instruction.opcode); ++i) {
    operands.push_back(earlier[instruction.operands[i]]);
  }
  switch (instruction.opcode) {
    case Opcode::constant:
      return constant(instruction.immediate, instruction.type);
    case Opcode::cast:
      return cast(operands[0], instruction.type);
    case Opcode::check:
      return check(operands[0], source.failures[instruction.immediate.to_integer()]);
    default:
      return emit(instruction.opcode, operands);
  }
}

Function Builder::finish(const Values& results) {
  Function finished = function_;
  for (const Value& result : results) {
    if (&result.builder() != this) fail(ErrorKind::argument, "a result is from another kernel");
    finished.results.push_back(result.id());
  }
  return finished;
}

Value emit(Opcode opcode, const Values& operands) {
  return first_typed(opcode, operands, 0).builder().emit(opcode, operands);
}

}  // namespace weft::tile
