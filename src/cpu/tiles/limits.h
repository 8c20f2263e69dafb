#pragma once

#include <optional>

#include "tile/ir.h"

namespace weft::cpu {

/// Turns each reduction of `where(arange < limit, values, neutral)` into one with those last three
/// as its operands, which combines only the first `limit` values. Nothing if there is none. Only
/// the way of tile_lines.cpp can run the result.
std::optional<tile::Function> with_limited_reductions(tile::Function function);

}  // namespace weft::cpu
