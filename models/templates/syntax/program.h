// A template is compiled to instructions for a stack machine. So neither long expressions nor
// recursive macros use the C++ stack when it runs.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "templates/builtins/builtins.h"
#include "templates/values/value.h"

namespace weft::models::jinja {

/// `a` and `b` are an instruction's operands. A jump goes `a` instructions past the next one.
enum class Opcode : std::uint8_t {
  constant,         ///< Pushes constant `a`.
  load,             ///< Pushes the variable at `Place{a, b}`.
  store,            ///< Pops into slot `a` of this frame.
  store_attribute,  ///< Pops a namespace, and then its attribute whose name is constant `a`.
  enter_scope,      ///< Gives the variables of scope `a` their initial values.
  unpack,           ///< Replaces a value with its `a` items, the first on top.
  pop,

  make_sequence,  ///< Of `a` values, and of the `Kind` `b`.
  make_dict,      ///< Of `a` keys and values.
  make_macro,     ///< Of function `a`, which will see this frame's variables.

  attribute,  ///< The one whose name is constant `a`.
  item,
  slice,
  binary,  ///< The `Operator` `b`.
  sign,    ///< Multiplies a number by `a`.
  logical_not,
  call,  ///< As call site `a` says, with what lies under the arguments as callee or as subject.

  jump,
  jump_if_false,  ///< Pops its condition.
  short_circuit,  ///< Jumps if the top's truth is `b`, and otherwise pops it.
  /// Of `x < y < z`, with the `Operator` `b`. If `x < y`, it leaves `y`. If not, it leaves false
  /// and jumps.
  chain,
  jump_if_given,  ///< If the caller gave parameter `b`.

  begin_loop,            ///< Replaces an iterable and a condition, or None, with their `Loop`.
  begin_recursive_loop,  ///< Pops a macro, begins a loop, and calls the macro to run it.
  next_item,             ///< Pushes the `Loop` on top again and then its next item, or jumps.
  repeat,                ///< Jumps back from the end of a loop's body.
  end_loop,              ///< Pops the `Loop`, and jumps unless its `else` is to run.

  print,
  begin_capture,  ///< Starts a new output.
  end_capture,    ///< Pushes that output as a string, and goes back to the one before.
  leave,          ///< Returns from a function, whose result is on top.
};

struct Instruction {
  Opcode opcode;
  int a;
  int b;
  int line;
};

/// Where a variable is.
struct Place {
  /// The `hops` of the variables that the template is given, whose slots are their names' indices.
  static constexpr int global = -1;

  int slot;
  /// How many functions enclose the reader inside the one that has the slot.
  int hops;
};

/// What a variable holds when its scope is entered.
struct InitialValue {
  int slot;
  int name;
  /// Without one, it is undefined.
  std::optional<Place> source;
};

/// The template itself, a macro, a call block's body, a loop's condition or a recursive loop.
struct Function {
  std::vector<Instruction> code;
  int slot_count = 0;
  /// The names of the first slots.
  std::vector<Value> parameters;
  // A macro accepts a call block or further arguments only if it reads these variables.
  std::optional<int> caller_slot;
  std::optional<int> varargs_slot;
  std::optional<int> kwargs_slot;
};

struct CallSite {
  enum class Passing : std::uint8_t { positional, keyword, unpacked_list, unpacked_dict };

  struct Argument {
    Passing passing;
    Value name;
  };

  std::vector<Argument> arguments;
  /// A filter or a test. If it is null, a value is called.
  const Builtin* builtin = nullptr;
  /// What the call fails with, if the filter or test does not exist.
  std::string fault;
};

struct Program {
  /// The first is the template itself.
  std::vector<Function> functions;
  std::vector<Value> constants;
  std::vector<Value> names;
  std::vector<std::vector<InitialValue>> scopes;
  std::vector<CallSite> call_sites;
};

/// With the settings that transformers uses: `trim_blocks`, `lstrip_blocks`, loop controls and
/// `generation` tags.
Program compile_template(std::string_view source);

}  // namespace weft::models::jinja
