// Jinja's filters, tests and global functions, and the methods of Python's types.

#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <span>
#include <string_view>

#include "templates/values/value.h"

namespace weft::models::jinja {

struct Arguments {
  Values positional;
  Dict keywords;
};

class Call;

struct Builtin {
  static constexpr int variadic = -1;

  std::string_view name;
  /// How many of the parameters have no default. If it is `variadic`, any arguments are accepted.
  int required;
  std::array<std::string_view, 4> parameters;
  Value (*run)(const Call& call);

  /// `self` is what is filtered or tested, or whose method this is.
  Value operator()(const Value& self, const Arguments& arguments) const;
};

/// A builtin's arguments, in the order of its parameters.
class Call {
 public:
  Call(const Builtin& builtin, const Value& subject, const Arguments& given);

  bool has(std::size_t index) const { return bound_[index] != nullptr; }
  /// None if it was not given.
  const Value& operator[](std::size_t index) const { return has(index) ? *bound_[index] : none_; }
  bool flag(std::size_t index) const { return (*this)[index].is_true(); }
  /// `fallback` if it is None.
  std::int64_t integer(std::size_t index, std::int64_t fallback) const;
  Value string(std::size_t index, std::string_view fallback) const;

  const Value& self;
  const Arguments& arguments;

 private:
  std::array<const Value*, 4> bound_ = {};
  Value none_;
};

/// What a value of the kind `function` points to.
struct BoundBuiltin : Object {
  const Builtin* builtin = nullptr;
  Value self;
};

Value bound_to(const Builtin& builtin, Value self);

// These give null for an unknown name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(Kind kind, std::string_view name);

/// `range`, `namespace`, `raise_exception` and so on. `now` is for `strftime_now`.
std::optional<Value> find_global(std::string_view name, std::time_t now);

}  // namespace weft::models::jinja
