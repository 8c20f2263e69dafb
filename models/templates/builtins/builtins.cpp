#include "templates/builtins/builtins.h"

#include <algorithm>

namespace weft::models::jinja {

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  return run(Call(*this, self, arguments));
}

Call::Call(const Builtin& builtin, const Value& subject, const Arguments& given)
    : self(subject), arguments(given) {
  if (builtin.required == Builtin::variadic) return;
  const auto& names = builtin.parameters;
  for (std::size_t index = 0; index < given.positional.size(); ++index) {
    if (index == names.size() || names[index].empty())
      refuse("'{}' takes at most {} arguments", builtin.name, index);
    bound_[index] = &given.positional[index];
  }
  for (const auto& [key, value] : given.keywords) {
    const std::size_t index = std::find(names.begin(), names.end(), key.view()) - names.begin();
    if (index == names.size() || key.size() == 0)
      refuse("'{}' has no parameter '{:.200}'", builtin.name, key.view());
    if (has(index)) refuse("'{}' gets two values for '{}'", builtin.name, key.view());
    bound_[index] = &value;
  }
  for (int index = 0; index < builtin.required; ++index) {
    if (!has(index)) refuse("'{}' needs the argument '{}'", builtin.name, names[index]);
  }
}

std::int64_t Call::integer(std::size_t index, std::int64_t fallback) const {
  return (*this)[index].is(Kind::none) ? fallback : (*this)[index].as_integer();
}

Value Call::string(std::size_t index, std::string_view fallback) const {
  return has(index) ? (*this)[index] : Value::string(fallback);
}

Value bound_to(const Builtin& builtin, Value self) {
  auto function = std::make_unique<BoundBuiltin>();
  function->builtin = &builtin;
  function->self = std::move(self);
  return Value::object(Kind::function, std::move(function));
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

}  // namespace weft::models::jinja
