// Scaled dot-product attention on all threads, in memory that is linear in the lengths. Results do
// not depend on the number of threads.

#pragma once

#include "cpu/attention/problem.h"

namespace weft::cpu {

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
