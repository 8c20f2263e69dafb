#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "plan/graph.h"

namespace weft::plan {

/// An axis of a graph's output that is cut back to its true size.
struct Trim {
  std::size_t output;
  std::int64_t axis;
};

/// Whether `padded` provably gives what `exact` gives, once its outputs are trimmed.
///
/// Both are traces of one function. The inputs of `padded` are those of `exact`, some of them
/// lengthened along some axes by repeating the last position. The proof rests on each op's
/// `independent_along`. Comparing two traces also catches a size that the function has used as a
/// plain number, as in `x / x.size(0)`.
bool padding_is_harmless(const Graph& padded, const Graph& exact, const std::vector<Trim>& trims);

}  // namespace weft::plan
