#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// `in` holds the queries, the keys, the values, and each member's position and optional length.
void attend_to_cache(const Tensor& result, const Tensors& in, double scale);

}  // namespace weft::portable
