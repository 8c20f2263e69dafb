#pragma once

#include <cstdint>
#include <optional>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Ops that copy elements to other places. Views are members of `Tensor`.

namespace weft {

/// Joins tensors along an axis that they have.
[[nodiscard]] Tensor cat(const Tensors& tensors, std::int64_t dim = 0);
/// Joins tensors of one shape along a new axis.
[[nodiscard]] Tensor stack(const Tensors& tensors, std::int64_t dim = 0);

/// Tiles `x`, `counts[i]` times along axis i. Extra counts add axes at the front.
[[nodiscard]] Tensor repeat(const Tensor& x, const Ints& counts);
/// Repeats each slice along `dim` so many times in a row.
[[nodiscard]] Tensor repeat_interleave(const Tensor& x, std::int64_t repeats, std::int64_t dim);

/// Reverses the order along each of `dims`.
[[nodiscard]] Tensor flip(const Tensor& x, const Ints& dims);
/// Shifts with wrap-around. Without `dims`, the flattened tensor is shifted.
[[nodiscard]] Tensor roll(const Tensor& x, const Ints& shifts, const Ints& dims = {});

/// Zeroes each matrix above the given diagonal.
[[nodiscard]] Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
/// Zeroes each matrix below the given diagonal.
[[nodiscard]] Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< For `constant`.
};

/// `pads` holds the amounts before and after the last axis, then those of the axis before it, and
/// so on. A negative amount crops.
[[nodiscard]] Tensor pad(const Tensor& x, const Ints& pads, const PadOptions& options = {});

/// A copy of `x` with `source` in the place of `x.slice(dim, start, stop, step)`.
[[nodiscard]] Tensor slice_scatter(const Tensor& x, const Tensor& source, std::int64_t dim = 0,
                                   std::optional<std::int64_t> start = {},
                                   std::optional<std::int64_t> stop = {}, std::int64_t step = 1);

}  // namespace weft

#pragma GCC visibility pop
