#pragma once

#include <cstdint>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

/// Running sums along `dim`. Integers and bool give i64.
[[nodiscard]] Tensor cumsum(const Tensor& x, std::int64_t dim);

}  // namespace weft

#pragma GCC visibility pop
