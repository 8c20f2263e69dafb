// The online softmax between attention's matrix products. Scores are transposed: a row is a key and
// a column is a query. Softmax then runs down the columns, with one query in each SIMD lane, and
// needs no horizontal reduction.

#pragma once

#include <cstdint>

#include "cpu/matmul/matrix.h"

namespace weft::cpu {

/// A block of [keys, columns], where `columns` is a whole number of vectors.
template <class T>
struct ScoreBlock {
  Matrix<T> scores = {};
  int64_t keys = 0;
  int64_t columns = 0;
};

/// Replaces each score by cap * tanh(score / cap).
template <class T>
void cap_scores(const ScoreBlock<T>& block, T cap);

/// The online softmax's state for each query, over the blocks of keys so far.
template <class T>
struct RunningSoftmax {
  T* maxima = nullptr;
  T* totals = nullptr;  ///< Of exp(score - maximum).
  Matrix<T> sums = {};  ///< [features, columns]: the values, weighted likewise.
  int64_t features = 0;
};

/// Raises the maxima to cover `block`, rescales the totals and sums to match, turns the scores into
/// exp(score - maximum) and adds them to the totals.
template <class T>
void advance_softmax(const ScoreBlock<T>& block, const RunningSoftmax<T>& running);

/// Divides the sums by the totals, and turns the maxima and totals into the shifts and factors of
/// a FinishedSoftmax.
template <class T>
void finish_softmax(const RunningSoftmax<T>& running, int64_t queries);

/// What the backward pass needs of each query, whose weights are p = exp(score - shift) * factor.
template <class T>
struct FinishedSoftmax {
  const T* shifts = nullptr;
  const T* factors = nullptr;
  const T* means = nullptr;  ///< Of the weights' gradients, weighted by p.
};

/// Turns the scores into the weights p, and their gradients, which have the same layout, into
/// scale * p * (gradient - mean).
template <class T>
void differentiate_softmax(const ScoreBlock<T>& block, const FinishedSoftmax<T>& softmax, T scale,
                           T* gradients);

}  // namespace weft::cpu
