// Scaled dot-product attention on all threads, in memory that is linear in the lengths. Results do
// not depend on the number of threads.

#pragma once

#include "cpu/attention/problem.h"

namespace weft::cpu {

/// `statistics` is contiguous [batch..., queries, 2], f64 for f64 and otherwise f32. It gets the
/// shift and the factor that give each query's weights as exp(score - shift) * factor. They are not
/// merged into one logsumexp, since under a mask of -1e9 that would round the factor away. A query
/// whose keys are all masked gets zeros.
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
