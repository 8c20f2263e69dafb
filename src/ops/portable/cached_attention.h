#pragma once

#include <weft/tensor.h>

namespace weft::portable {

/// Attention over a KV cache. `in` holds the queries, the keys, the values, and for each batch
/// entry the position of its first query and, optionally, its valid length.
void attend_to_cache(const Tensor& result, const Tensors& in, double scale);

}  // namespace weft::portable
