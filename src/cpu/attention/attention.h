// Scaled dot-product attention on all threads, in memory that is linear in the lengths. Results do
// not depend on the number of threads.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// Queries, keys and values have one floating-point dtype, and no size is zero.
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
  /// Optional, [queries, keys]. Bool keeps the true places. Floats are added to the scores, and
  /// are f64 if and only if the queries are.
  MatrixBatch mask = {};
  double scale = 1;
  bool causal = false;
};

/// Matrices to write, with contiguous rows, the queries' dtype and strides for Attention::batch.
struct ResultBatch {
  void* data = nullptr;
  int64_t row_stride = 0;
  Shape strides = {};
};

/// `statistics` is contiguous [batch..., queries, 2], f64 for f64 and otherwise f32. It gets the
/// shift and the factor that give each query's weights as exp(score - shift) * factor. One log of
/// both would lose the factor to a mask of -1e9. A query that sees no key gets all zeros.
void attend(const Attention& problem, const ResultBatch& output, void* statistics);

struct AttentionGradients {
  MatrixBatch output = {};
  MatrixBatch output_gradient = {};
  const void* statistics = nullptr;
  ResultBatch query = {};
  ResultBatch key = {};
  ResultBatch value = {};
};

void attend_backward(const Attention& problem, const AttentionGradients& gradients);

}  // namespace weft::cpu
