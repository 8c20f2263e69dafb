#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include <weft/tile/memory.h>
#include <weft/tile/value.h>

#include "core/fail.h"
#include "tile/ir.h"

namespace weft::tile {

/// Collects the instructions of one function. While it lives, this thread's operations on `Value`s
/// append to it. It checks types and shapes, and eliminates common subexpressions.
class Emitter {
 public:
  Emitter() : Emitter(std::vector<DType>()) {}
  explicit Emitter(const std::vector<DType>& parameter_types);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter();

  Values parameters() const;
  Value add_parameter(DType type);
  Out add_tensor(const TensorParameter& tensor);

  /// The function with these results, dead code included.
  Function finish(const Values& results = {}) const;

  // The rest serves the language's operations, which reach it through a `Site`.

  /// Throws an error that names the user's file and line.
  template <class... Args>
  [[noreturn]] void misuse(ErrorKind kind, fmt::format_string<const Args&...> format,
                           const Args&... args) const {
    fail_at(location_, kind, fmt::format(format, args...));
  }

  static bool is_number(const Value& x) { return x.kernel_ == 0; }
  /// Fails for a plain number, and for a value of another kernel or of a region that has ended.
  ValueId id_of(const Value& x) const;
  int index_of(const In& tensor) const;
  DType type_of(const Value& x) const { return function_.type_of(id_of(x)); }
  Shape shape_of(const Value& x) const;
  int axis_of(const Value& x, int axis) const;

  /// Checks the instruction's type and shape, but not its operands.
  Value append(const Instruction& instruction);
  /// Marks a scalar as weakly typed: it converts implicitly to the dtype of the other operands.
  static Value adaptable(Value x);

  /// Converts `x` implicitly. It is an error if `x` has another type, unless it is a plain number
  /// or an adaptable scalar.
  Value adapt(const Value& x, DType type);
  Value cast(const Value& x, DType type);
  /// Broadcasts `x` to `shape`. It must not be a plain number.
  Value expand(const Value& x, const Shape& shape);
  /// The shape that `operands` broadcast to. All but scalars are expanded to it.
  Shape align(Values& operands);
  Value elementwise(Opcode opcode, Values operands);
  void check(const Value& condition, const Failure& failure);

  /// Values made from `opening` on can no longer be used.
  void close_region(const Value& opening);

 private:
  friend class Site;

  [[noreturn]] static void fail_at(const std::optional<Location>& location, ErrorKind kind,
                                   std::string_view message);
  DType common_type(Opcode opcode, std::span<const Value> operands) const;
  Value value_at(ValueId id) const;
  bool is_one(const Value& x) const;

  Function function_;
  std::vector<bool> usable_;
  std::unordered_multimap<std::size_t, ValueId> by_hash_;
  std::optional<Location> location_;
  std::uint64_t serial_;
  Emitter* outer_;
};

/// A call site of a tile operation in the user's source. It gives access to the thread's emitter.
/// Errors name the outermost site, so an operation that is built from others reports its caller's
/// line.
class Site {
 public:
  explicit Site(Location location = Location::current());
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  Emitter* operator->() const { return emitter_; }
  Emitter& operator*() const { return *emitter_; }

 private:
  Emitter* emitter_;
  bool outermost_;
};

/// Emits a copy of an elementwise instruction of `source`. `earlier` maps the ids of `source` to
/// the values that were emitted for them.
Value replay(const Function& source, const Instruction& instruction, const Values& earlier);

/// Inlines a function of scalars, applied elementwise to tiles. Those are cast to its parameters'
/// types.
Values inline_function(const Function& function, const Values& arguments);

}  // namespace weft::tile
