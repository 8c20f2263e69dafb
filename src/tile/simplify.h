#pragma once

#include <vector>

#include "tile/ir.h"

namespace weft::tile {

/// Drops the instructions that no result, check or write depends on. Parameters stay.
Function without_dead_code(const Function& function);

/// The same function, with its `parameter` instructions moved to the front.
Function with_parameters_first(const Function& function);

struct Narrowed {
  Function function;
  /// For each remaining parameter, its position in the original function.
  std::vector<int> parameters;
};

/// Drops dead code, and unused parameters too.
Narrowed without_unused_parameters(const Function& function);

}  // namespace weft::tile
