#pragma once

#include <optional>
#include <vector>

#include "tile/ir.h"

namespace weft::tile {

/// The parameters of a gradient of `function`: its own, then its result, then that result's
/// gradient.
std::vector<DType> gradient_parameters(const Function& function);

/// The gradient of a function of one result with respect to one parameter, as a function of
/// `gradient_parameters`. There is none if it is zero everywhere.
std::optional<Function> derivative(const Function& function, int parameter);

}  // namespace weft::tile
