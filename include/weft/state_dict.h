#pragma once

#include <cstddef>
#include <initializer_list>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// Tensors by name, in the order in which they were added. A reference to an entry stays valid
/// until that entry is erased.
class StateDict {
 public:
  using Entry = std::pair<const std::string, Tensor>;

  StateDict() = default;
  /// A name that comes twice is an error.
  StateDict(std::initializer_list<Entry> entries);
  StateDict(const StateDict& other);
  StateDict(StateDict&&) noexcept = default;
  StateDict& operator=(const StateDict& other);
  StateDict& operator=(StateDict&&) noexcept = default;
  ~StateDict() = default;

  /// The tensor of that name. If there is none, an undefined one is added at the end.
  Tensor& operator[](std::string_view name);
  /// The tensor of that name. It is an error if there is none.
  const Tensor& at(std::string_view name) const;
  bool contains(std::string_view name) const { return index_.contains(name); }
  /// Returns whether there was such an entry.
  bool erase(std::string_view name);

  /// Adds or replaces each entry of `other`, with `prefix` before its name.
  void update(const StateDict& other, std::string_view prefix = {});
  /// The entries whose names start with `prefix`, which is taken off.
  StateDict under(std::string_view prefix) const;

  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
};

}  // namespace weft

#pragma GCC visibility pop
