#pragma once

#include <cstdint>

namespace weft::cpu {

/// Matrices of f32 with contiguous rows of one length.
struct AddRowsProblem {
  float* out;
  const float* initial;  ///< Has the shape of `out`, and may be the same memory.
  const float* items;
  const std::int64_t* index;  ///< For each row of `items`, a valid row of `out`.
  std::int64_t out_rows;
  std::int64_t item_rows;
  std::int64_t length;
};

/// Sets each row of `out` to that of `initial` plus the items that name it, added in their order.
void add_rows(const AddRowsProblem& problem);

}  // namespace weft::cpu
