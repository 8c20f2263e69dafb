// Wherever a tile is expected, a number will do. Python's traceback says where, so no operand
// carries a location.

#pragma once

#include <weft/tile.h>

#include "binding/binding.h"

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
namespace nanobind::detail {

template <>
struct type_caster<weft::tile::Value>
    : weft::python::ClassCaster<weft::tile::Value, type_caster<weft::tile::Value>> {
  static constexpr auto Name = io_name("weft.tile.Value | float", "weft.tile.Value");
  static std::optional<weft::tile::Value> stand_in(handle object) {
    const std::optional<weft::Scalar> number = weft::python::number_in(object);
    return number ? std::optional(weft::tile::Value(*number)) : std::nullopt;
  }
};

template <>
struct type_caster<weft::tile::Arg>
    : weft::python::Caster<weft::tile::Arg, type_caster<weft::tile::Arg>> {
  static constexpr auto Name = const_name("weft.tile.Value | float");
  static std::optional<weft::tile::Arg> read(handle object) {
    return weft::tile::Arg(cast<weft::tile::Value>(object), {});
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)

namespace weft::python {

/// What a callback returned: None, a tile, or a tuple or list of them.
tile::Values tiles_in(nb::handle results);

}  // namespace weft::python
