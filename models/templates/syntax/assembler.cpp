#include "templates/syntax/assembler.h"

namespace weft::models::jinja {

std::size_t Assembler::emit(Opcode opcode, int a, int b) {
  code().push_back({opcode, a, b, line});
  return here() - 1;
}

void Assembler::emit_jump_back(Opcode opcode, std::size_t target) {
  emit(opcode, -static_cast<int>(here() + 1 - target));
}

void Assembler::land(std::size_t jump) { code()[jump].a = static_cast<int>(here() - jump - 1); }

Assembler::Code Assembler::cut(std::size_t start) {
  Code instructions(code().data() + start, code().data() + here());
  code().resize(start);
  return instructions;
}

void Assembler::paste(const Code& instructions) {
  for (const Instruction& instruction : instructions) code().push_back(instruction);
}

int Assembler::add_constant(Value value) {
  program_.constants.push_back(std::move(value));
  return static_cast<int>(program_.constants.size()) - 1;
}

int Assembler::add_call_site(CallSite site) {
  program_.call_sites.push_back(std::move(site));
  return static_cast<int>(program_.call_sites.size()) - 1;
}

void Assembler::begin_function() {
  program_.functions.emplace_back();
  push_scope(static_cast<int>(program_.functions.size()) - 1,
             scope_ < 0 ? 0 : scopes_[scope_].level + 1);
}

int Assembler::end_function() {
  emit(Opcode::leave);
  const int index = scopes_[scope_].function;
  end_scope();
  return index;
}

void Assembler::begin_scope() { push_scope(scopes_[scope_].function, scopes_[scope_].level); }

void Assembler::push_scope(int function_index, int level) {
  scopes_.push_back({scope_, function_index, level, load_count_});
  scope_ = static_cast<int>(scopes_.size()) - 1;
  emit(Opcode::enter_scope, scope_);
}

int Assembler::index_of_name(const std::string& name) {
  const auto [entry, is_new] = name_indices_.emplace(name, static_cast<int>(name_indices_.size()));
  if (is_new) program_.names.push_back(Value::string(name));
  return entry->second;
}

void Assembler::emit_load(const std::string& name) {
  const int index = index_of_name(name);
  scopes_[scope_].symbols.try_emplace(index);
  last_loads_[name] = ++load_count_;
  // A later assignment may yet decide where the variable is, so `finish` fills in its place.
  emit(Opcode::load, index, scope_);
}

Assembler::Symbol& Assembler::declare(const std::string& name) {
  const auto [entry, is_new] = scopes_[scope_].symbols.try_emplace(index_of_name(name));
  Symbol& symbol = entry->second;
  if (is_new) symbol.is_assigned_first = !is_in_branch();
  if (!symbol.slot) symbol.slot = function().slot_count++;
  return symbol;
}

void Assembler::emit_store(const std::string& name) { emit(Opcode::store, *declare(name).slot); }

std::optional<int> Assembler::add_parameter(const std::string& name) {
  Symbol& symbol = declare(name);
  if (std::exchange(symbol.is_parameter, true)) return {};
  function().parameters.push_back(Value::string(name));
  return symbol.slot;
}

void Assembler::add_implicit_parameters() {
  const auto slot_if_read = [&](const std::string& name) -> std::optional<int> {
    if (last_loads_[name] <= scopes_[scope_].earlier_loads) return {};
    Symbol& symbol = declare(name);
    return std::exchange(symbol.is_parameter, true) ? std::nullopt : symbol.slot;
  };
  function().caller_slot = slot_if_read("caller");
  function().varargs_slot = slot_if_read("varargs");
  function().kwargs_slot = slot_if_read("kwargs");
}

Place Assembler::locate(int name, int start, int level) const {
  for (int index = start; index >= 0; index = scopes_[index].parent) {
    const Scope& scope = scopes_[index];
    const auto found = scope.symbols.find(name);
    if (found != scope.symbols.end() && found->second.slot)
      return {*found->second.slot, level - scope.level};
  }
  return {name, Place::global};
}

bool Assembler::is_used_from(int name, int start) const {
  for (int index = start; index >= 0; index = scopes_[index].parent) {
    if (scopes_[index].symbols.contains(name)) return true;
  }
  return false;
}

Program Assembler::finish() {
  for (Function& each : program_.functions) {
    for (Instruction& instruction : each.code) {
      if (instruction.opcode != Opcode::load) continue;
      const Place place = locate(instruction.a, instruction.b, scopes_[instruction.b].level);
      instruction.a = place.slot;
      instruction.b = place.hops;
    }
  }
  for (const Scope& scope : scopes_) {
    std::vector<InitialValue>& values = program_.scopes.emplace_back();
    for (const auto& [name, symbol] : scope.symbols) {
      if (!symbol.slot || symbol.is_parameter) continue;
      // Jinja does not fetch a given variable that seems to be overwritten before it is read. That
      // shows if an inner scope reads it earlier.
      std::optional<Place> source;
      if (!symbol.is_assigned_first || is_used_from(name, scope.parent))
        source = locate(name, scope.parent, scope.level);
      values.push_back({*symbol.slot, name, source});
    }
  }
  return std::move(program_);
}

}  // namespace weft::models::jinja
