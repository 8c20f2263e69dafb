#pragma once

#include <cstdint>

#include <weft/tensor.h>

// Gathers and scatters move elements between a `table`, whose position along `axis` is read from
// `index`, and `items`. The index has the shape of the items, or is a list that runs along `axis`.

namespace weft::portable {

/// Fills `items` from `table`.
void gather(const Tensor& items, const Tensor& table, const Tensor& index, int axis);

// A scatter first sets `table` to `initial`, unless that is the same tensor.

/// Writes `items` to `table`. Where indices repeat, any of their items may win.
void scatter(const Tensor& table, const Tensor& initial, const Tensor& items, const Tensor& index,
             int axis);

/// Adds `items` to `table`, in any order. 16-bit floats are summed in f32 and rounded once.
void scatter_add(const Tensor& table, const Tensor& initial, const Tensor& items,
                 const Tensor& index, int axis);

/// Turns i64 indices that may count from the end into ones in [0, size). Both are contiguous.
void wrap_index(const Tensor& out, const Tensor& index, std::int64_t size);

/// Fills the rows of `out` with the coordinates of the true elements of the contiguous `mask`.
void nonzero(const Tensor& out, const Tensor& mask);

}  // namespace weft::portable
