#pragma once

#include <cstdint>

#include <weft/ops/reduction.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Among equals the lower index comes first, and NaN is larger than every number.

namespace weft {

struct SortOptions {
  std::int64_t dim = -1;
  bool descending = false;
};

[[nodiscard]] ValuesAndIndices sort(const Tensor& x, const SortOptions& options = {});
/// The indices of `sort`.
[[nodiscard]] Tensor argsort(const Tensor& x, const SortOptions& options = {});

struct TopkOptions {
  std::int64_t dim = -1;
  bool largest = true;
};

/// The `k` largest or smallest elements, in order.
[[nodiscard]] ValuesAndIndices topk(const Tensor& x, std::int64_t k,
                                    const TopkOptions& options = {});

}  // namespace weft

#pragma GCC visibility pop
