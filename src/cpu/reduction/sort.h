#pragma once

#include <cstdint>

#include <weft/dtype.h>

namespace weft::cpu {

/// Contiguous rows to sort, of which the first `kept` results are wanted.
struct SortProblem {
  DType dtype;  ///< i32, i64, f32 or f64.
  const void* input;
  void* values;
  std::int64_t* indices;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t kept;
  bool descending;
};

/// A stable sort, in which NaN is the largest value and the two zeros are equal. Rows of 32-bit
/// elements must be shorter than 2^31.
void sort(const SortProblem& problem);

}  // namespace weft::cpu
