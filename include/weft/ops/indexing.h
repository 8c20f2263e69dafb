#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <weft/index.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Indices are i32, u32 or i64. One that is negative or past the end is an error.

namespace weft {

/// `out[i][j] = x[index[i][j]][j]` for `dim` 0, and likewise for other axes and ranks.
[[nodiscard]] Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index);
/// A copy of `x` with `out[index[i][j]][j] = source[i][j]` for `dim` 0.
[[nodiscard]] Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index,
                             const Operand& source);
/// Like `scatter`, but adds.
[[nodiscard]] Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index,
                                 const Tensor& source);

/// The slices of `x` along `dim` that a list of indices names.
[[nodiscard]] Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index);
/// Whole rows of a matrix, bit for bit. The rows' numbers are checked on the host, and only they go
/// to the device. It cannot be traced.
[[nodiscard]] Tensor gather_rows(const Tensor& x, const std::vector<std::int64_t>& rows);
/// A copy of `x` with slice i of `source` added to slice `index[i]`.
[[nodiscard]] Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index,
                               const Tensor& source);

struct EmbeddingOptions {
  /// A row that gets no gradient.
  std::optional<std::int64_t> padding_idx = {};
};

/// The rows of `weight` that `index` names, as a new last axis.
[[nodiscard]] Tensor embedding(const Tensor& index, const Tensor& weight,
                               const EmbeddingOptions& options = {});

/// i64 rows of `num_classes` zeros, with a one at each index.
[[nodiscard]] Tensor one_hot(const Tensor& index, std::int64_t num_classes);

/// The coordinates of the nonzero elements, a row each. Its shape depends on the values.
[[nodiscard]] Tensor nonzero(const Tensor& x);
/// The elements where the bool `mask` holds. Its shape depends on the values.
[[nodiscard]] Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace weft

#pragma GCC visibility pop
