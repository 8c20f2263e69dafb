#pragma once

#include <map>
#include <string>
#include <vector>

#include "templates/syntax/program.h"

namespace weft::models::jinja {

/// Collects a program's instructions, and gives each variable its place by Jinja's rules of scope.
///
/// The template, a macro, a loop's body and any other block but `if` each have a scope. A variable
/// belongs to the innermost scope that assigns it anywhere, and starts as a copy of the variable
/// that it hides. So an assignment in a loop is gone by the next iteration.
class Assembler {
 public:
  using Code = std::vector<Instruction>;

  /// That of the instructions that follow.
  int line = 1;

  /// The index of the next instruction in the present function.
  std::size_t here() { return code().size(); }
  std::size_t emit(Opcode opcode, int a = 0, int b = 0);
  void emit_constant(Value value) { emit(Opcode::constant, add_constant(std::move(value))); }
  void emit_jump_back(Opcode opcode, std::size_t target);
  /// Makes that jump go to the next instruction.
  void land(std::size_t jump);
  /// Removes the instructions from `start` on, for an expression that runs later than it is
  /// written.
  Code cut(std::size_t start);
  void paste(const Code& instructions);

  int add_constant(Value value);
  int add_call_site(CallSite site);
  CallSite& call_site(int index) { return program_.call_sites[index]; }

  /// Opens its scope too.
  void begin_function();
  /// Returns its index.
  int end_function();
  void begin_scope();
  void end_scope() { scope_ = scopes_[scope_].parent; }
  /// Brackets an `if` statement.
  void begin_branches() { ++scopes_[scope_].open_branches; }
  void end_branches() { --scopes_[scope_].open_branches; }
  bool is_in_branch() const { return scopes_[scope_].open_branches > 0; }

  void emit_load(const std::string& name);
  void emit_store(const std::string& name);
  /// Returns its index, or nothing if the function has one of that name.
  std::optional<int> add_parameter(const std::string& name);
  /// Gives the present macro whichever of `caller`, `varargs` and `kwargs` it has read.
  void add_implicit_parameters();

  Program finish();

 private:
  struct Symbol {
    /// A scope that only reads the name has none.
    std::optional<int> slot;
    bool is_parameter = false;
    /// Whether the scope's first use of it is an assignment outside any `if`.
    bool is_assigned_first = false;
  };

  struct Scope {
    int parent;
    int function;
    /// How many functions enclose its own.
    int level;
    /// How many reads of variables come before it in the source.
    int earlier_loads;
    int open_branches = 0;
    std::map<int, Symbol> symbols = {};
  };

  Function& function() { return program_.functions[scopes_[scope_].function]; }
  Code& code() { return function().code; }
  int index_of_name(const std::string& name);
  void push_scope(int function_index, int level);
  Symbol& declare(const std::string& name);
  /// Searches from the scope `start` outward, for a reader whose function has that level.
  Place locate(int name, int start, int level) const;
  bool is_used_from(int name, int start) const;

  Program program_;
  std::vector<Scope> scopes_;
  int scope_ = -1;
  std::map<std::string, int> name_indices_;
  int load_count_ = 0;
  /// For each name, the value of `load_count_` after its last read.
  std::map<std::string, int> last_loads_;
};

}  // namespace weft::models::jinja
