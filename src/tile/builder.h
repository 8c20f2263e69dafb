#pragma once

#include <string_view>
#include <type_traits>
#include <vector>

#include "tile/ir.h"

// Writing IR as C++ expressions: `x * 2 + exp(y)` on `Value`s appends instructions.

namespace weft::tile {

class Builder;

/// A value in a function that is being built, or a number that takes the type of those beside it.
class Value {
 public:
  Value(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : number_(number) {}

  bool is_number() const { return builder_ == nullptr; }
  Scalar number() const { return number_; }

  // These are errors for a number.
  Builder& builder() const;
  DType type() const;

  ValueId id() const { return id_; }

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = 0;
  Scalar number_;
};

using Values = std::vector<Value>;

/// Checks types, and never emits the same instruction twice.
class Builder {
 public:
  explicit Builder(const std::vector<DType>& parameter_types);
  // Values point at their builder.
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Values parameters();
  Value constant(Scalar number, DType type);
  Value cast(Value x, DType type);
  Value check(Value condition, const Failure& failure);
  /// Any other instruction.
  Value emit(Opcode opcode, Values operands);

  /// Repeats an instruction of `source`, given what its earlier values have become here.
  Value replay(const Function& source, const Instruction& instruction, const Values& earlier);

  const Function& function() const { return function_; }
  /// The function with these results, dead code included.
  Function finish(const Values& results);

 private:
  Value append(const Instruction& instruction);
  bool is_one(Value x) const;

  Function function_;
};

/// Emits an instruction in the builder of its operands, not all of which may be numbers.
Value emit(Opcode opcode, const Values& operands);

inline Value cast(Value x, DType type) { return x.builder().cast(x, type); }

/// Makes the op fail wherever `condition` is false.
inline void check(Value condition, ErrorKind kind, std::string_view message) {
  condition.builder().check(condition, {kind, std::string(message)});
}

inline Value operator-(Value x) { return emit(Opcode::neg, {x}); }
inline Value operator~(Value x) { return emit(Opcode::bit_not, {x}); }
inline Value abs(Value x) { return emit(Opcode::abs, {x}); }
inline Value floor(Value x) { return emit(Opcode::floor, {x}); }
inline Value ceil(Value x) { return emit(Opcode::ceil, {x}); }
inline Value round(Value x) { return emit(Opcode::round, {x}); }
inline Value trunc(Value x) { return emit(Opcode::trunc, {x}); }
inline Value sqrt(Value x) { return emit(Opcode::sqrt, {x}); }
inline Value exp(Value x) { return emit(Opcode::exp, {x}); }
inline Value expm1(Value x) { return emit(Opcode::expm1, {x}); }
inline Value log(Value x) { return emit(Opcode::log, {x}); }
inline Value log2(Value x) { return emit(Opcode::log2, {x}); }
inline Value log1p(Value x) { return emit(Opcode::log1p, {x}); }
inline Value sin(Value x) { return emit(Opcode::sin, {x}); }
inline Value cos(Value x) { return emit(Opcode::cos, {x}); }
inline Value tanh(Value x) { return emit(Opcode::tanh, {x}); }
inline Value erf(Value x) { return emit(Opcode::erf, {x}); }

inline Value operator+(Value a, Value b) { return emit(Opcode::add, {a, b}); }
inline Value operator-(Value a, Value b) { return emit(Opcode::sub, {a, b}); }
inline Value operator*(Value a, Value b) { return emit(Opcode::mul, {a, b}); }
inline Value operator/(Value a, Value b) { return emit(Opcode::div, {a, b}); }
inline Value operator%(Value a, Value b) { return emit(Opcode::rem, {a, b}); }
inline Value operator&(Value a, Value b) { return emit(Opcode::bit_and, {a, b}); }
inline Value operator|(Value a, Value b) { return emit(Opcode::bit_or, {a, b}); }
inline Value operator^(Value a, Value b) { return emit(Opcode::bit_xor, {a, b}); }
inline Value operator==(Value a, Value b) { return emit(Opcode::eq, {a, b}); }
inline Value operator!=(Value a, Value b) { return emit(Opcode::ne, {a, b}); }
inline Value operator<(Value a, Value b) { return emit(Opcode::lt, {a, b}); }
inline Value operator<=(Value a, Value b) { return emit(Opcode::le, {a, b}); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value pow(Value a, Value b) { return emit(Opcode::pow, {a, b}); }
inline Value atan2(Value a, Value b) { return emit(Opcode::atan2, {a, b}); }
inline Value minimum(Value a, Value b) { return emit(Opcode::min, {a, b}); }
inline Value maximum(Value a, Value b) { return emit(Opcode::max, {a, b}); }

/// One of `a` and `b` may be a number.
inline Value where(Value condition, Value a, Value b) {
  return emit(Opcode::select, {condition, a, b});
}

inline Value square(Value x) { return x * x; }
inline Value sign(Value x) { return cast(x > 0, x.type()) - cast(x < 0, x.type()); }

/// exp(-|x|), which cannot overflow. Unlike `abs`, it takes one side at 0, so the functions below
/// have the right derivatives there.
inline Value decay(Value x) { return exp(where(x < 0, x, -x)); }
inline Value softplus(Value x) { return where(x < 0, 0, x) + log1p(decay(x)); }
inline Value sigmoid(Value x) { return where(x < 0, decay(x), 1) / (1 + decay(x)); }

}  // namespace weft::tile
