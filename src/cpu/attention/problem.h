// The description of an attention call, which the forward and the backward pass share.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// Queries, keys and values are all f64 or all narrower floats, and no size is zero.
struct Attention {
  /// The last axis counts the query heads that share a key head: keys and values have stride 0.
  Shape batch = {};
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t features = 0;
  int64_t value_features = 0;
  MatrixBatch query = {};  ///< [queries, features]
  MatrixBatch key = {};    ///< [keys, features]
  MatrixBatch value = {};  ///< [keys, value_features]
  /// Optional, [queries, keys]. A bool mask is true where a query may attend. A float mask is added
  /// to the scores, and is f64 if and only if the queries are.
  MatrixBatch mask = {};
  double scale = 1;
  bool causal = false;

  // Only the forward pass knows these three.

  /// Under a causal mask, the last key that the first query sees. It may lie past the keys.
  int64_t diagonal = 0;
  int64_t window = 0;  ///< Under a causal mask, the most keys that a query sees. 0 is all.
  double softcap = 0;  ///< 0 is none. It goes with no mask but the causal one.
};

/// Matrices to write, with contiguous rows, the queries' dtype and strides for Attention::batch.
struct ResultBatch {
  void* data = nullptr;
  int64_t row_stride = 0;
  Shape strides = {};
};

}  // namespace weft::cpu
