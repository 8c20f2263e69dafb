#include <weft/state_dict.h>

#include "core/fail.h"

namespace weft {

StateDict::StateDict(std::initializer_list<Entry> entries) {
  for (const auto& [name, tensor] : entries) {
    if (contains(name)) fail(ErrorKind::argument, "StateDict: the name '{}' comes twice", name);
    (*this)[name] = tensor;
  }
}

StateDict::StateDict(const StateDict& other) { update(other); }

StateDict& StateDict::operator=(const StateDict& other) {
  if (this != &other) *this = StateDict(other);
  return *this;
}

Tensor& StateDict::operator[](std::string_view name) {
  if (const auto found = index_.find(name); found != index_.end()) return found->second->second;
  // The entry joins the list last, by a step that cannot fail, so list and index always agree.
  std::list<Entry> added;
  added.emplace_back(name, Tensor());
  index_.emplace(added.front().first, added.begin());
  entries_.splice(entries_.end(), added);
  return entries_.back().second;
}

const Tensor& StateDict::at(std::string_view name) const {
  const auto found = index_.find(name);
  if (found == index_.end()) fail(ErrorKind::index, "there is no tensor named '{}'", name);
  return found->second->second;
}

bool StateDict::erase(std::string_view name) {
  const auto found = index_.find(name);
  if (found == index_.end()) return false;
  const auto entry = found->second;
  index_.erase(found);
  entries_.erase(entry);
  return true;
}

void StateDict::update(const StateDict& other, std::string_view prefix) {
  // Counting keeps this finite when `other` is this very dict, and grows.
  auto entry = other.begin();
  for (std::size_t left = other.size(); left > 0; --left, ++entry) {
    (*this)[std::string(prefix) + entry->first] = entry->second;
  }
}

StateDict StateDict::under(std::string_view prefix) const {
  StateDict part;
  for (const auto& [name, tensor] : entries_) {
    if (name.starts_with(prefix)) part[std::string_view(name).substr(prefix.size())] = tensor;
  }
  return part;
}

}  // namespace weft
