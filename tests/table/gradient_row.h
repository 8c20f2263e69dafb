#pragma once

#include <optional>

#include "table/table.h"

namespace weft::test {

/// Whether gradients flow through a result, when its row is run with floats.
bool is_differentiable(const Array& expected);

/// The backward pass of `row` as a row of its own, or none if nothing in it has a gradient.
///
/// It takes the inputs of `row`, and then a cotangent for each differentiable result. It gives the
/// gradient of each tracked input. Its reference is the same call in f64 on contiguous CPU tensors,
/// which the tests compare with finite differences.
std::optional<Row> gradient_row(const Row& row);

/// The positions of the inputs whose gradients `gradient_row` gives.
std::vector<std::size_t> tracked_inputs(const Row& row);

}  // namespace weft::test
