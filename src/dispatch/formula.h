#pragma once

#include <functional>
#include <vector>

#include <weft/op.h>

#include "tile/ir.h"

namespace weft {

/// Traces a user's `lambda`, which must use elementwise operations alone and give `count` values.
/// Plain numbers among those become `type`. `what` names the lambda in errors.
tile::Function trace_expression(const std::function<tile::Values(const tile::Values&)>& lambda,
                                const char* what, const std::vector<DType>& parameter_types,
                                std::size_t count, DType type);

/// `Op::independent_along` for an op whose inputs broadcast to its result.
InputAxes broadcast_input_axes(const Specs& in, int axis);

}  // namespace weft
