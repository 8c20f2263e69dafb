#pragma once

#include <optional>

#include "tile/ir.h"

namespace weft::cpu {

/// Rewrites each reduction of `where(arange < limit, values, neutral)` to take the operands
/// (values, limit, neutral), which means that it combines only the first `limit` values. Returns
/// nothing if there is no such reduction. Only the interpreter in rows.cpp can run the result.
std::optional<tile::Function> with_limited_reductions(tile::Function function);

}  // namespace weft::cpu
