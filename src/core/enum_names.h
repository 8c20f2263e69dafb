#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

namespace weft {

/// A row of a table that names an enum's values, in any order.
template <class Enum>
using EnumName = std::pair<Enum, std::string_view>;

template <class Enum, std::size_t count>
constexpr std::string_view name_in(const EnumName<Enum> (&names)[count], Enum value) {
  for (const auto& [candidate, name] : names) {
    if (candidate == value) return name;
  }
  return "unknown";
}

template <class Enum, std::size_t count>
constexpr std::optional<Enum> value_in(const EnumName<Enum> (&names)[count],
                                       std::string_view name) {
  for (const auto& [value, candidate] : names) {
    if (candidate == name) return value;
  }
  return {};
}

}  // namespace weft
