// Scores are computed for one block of queries and one block of keys at a time, so the whole matrix
// of scores never exists. Whatever has an entry per query is stored transposed, as [features,
// queries]:
//
//   scores = keys x queries            sums += transposed values x weights
//
// Keys and values are then the micro-kernel's left operand, which needs no packing, and each
// product leaves its result in the layout that the next one reads.

#pragma once

#include <algorithm>
#include <limits>

#include "cpu/attention/problem.h"
#include "cpu/attention/softmax.h"
#include "cpu/matmul/micro_kernel.h"
#include "cpu/matmul/pack.h"
#include "cpu/matmul/work_grid.h"
#include "cpu/scratch.h"

namespace weft::cpu {

inline constexpr int64_t most_block_keys = 6 * strip_height;

/// The score of a key that a query may not attend to.
template <class T>
inline constexpr T masked_score = -std::numeric_limits<T>::infinity();

/// Scratch for a matrix with a column for each query of a block.
template <class T>
class QueryColumns {
 public:
  QueryColumns(int64_t rows, int64_t width) : rows_(rows), width_(width), memory_(rows * width) {}

  Matrix<T> matrix() { return {memory_.data(), width_}; }
  Panels<T> panels() { return Panels<T>::in_place(memory_.data(), width_); }
  T* row(int64_t index) { return memory_.data() + index * width_; }
  void fill(T value) { std::fill_n(memory_.data(), rows_ * width_, value); }

  /// Copies the rows `queries` of `from` to the columns. Spare columns are zero.
  void load(const AnyMatrix& from, Span queries) {
    if (queries.size < width_) fill(0);
    copy_matrix(from.from(queries.begin, 0).transposed(), rows_, queries.size, row(0), width_);
  }

  void store(const Attention& problem, const ResultBatch& to, int64_t head, Span queries) {
    store_matrix(matrix().transposed().read_only(), queries.size, rows_, to.data,
                 problem.query.first.dtype,
                 batch_offset(problem.batch, to.strides, head) + queries.begin * to.row_stride,
                 to.row_stride);
  }

 private:
  int64_t rows_;
  int64_t width_;
  Scratch<T> memory_;
};

/// Gives blocks of keys or of values as the micro-kernel's left operand.
template <class T>
class KeyRows {
 public:
  explicit KeyRows(int64_t features)
      : features_(features), memory_(most_block_keys * scratch_stride<T>(features)) {}

  Matrix<const T> get(const AnyMatrix& from, Span keys) {
    // Rows this far apart map to only two sets of the L1 cache, and would evict each other when the
    // block is read column by column.
    constexpr int64_t conflicting_stride = 2048 / sizeof(T);
    const AnyMatrix block = from.from(keys.begin, 0);
    if (block.dtype == dtype_of<T> && block.column_stride == 1 &&
        block.row_stride % conflicting_stride != 0) {
      return block.as<T>();
    }
    copy_matrix(block, keys.size, features_, memory_.data(), scratch_stride<T>(features_));
    return {memory_.data(), scratch_stride<T>(features_)};
  }

 private:
  int64_t features_;
  Scratch<T> memory_;
};

/// Computes the masked scores of one block of queries, a block of keys at a time.
template <class T>
class Scorer {
 public:
  Scorer(const Attention& problem, int64_t width)
      : problem_(problem),
        query_(problem.features, width),
        scores_(most_block_keys, width),
        bias_(problem.mask.first.data ? most_block_keys : 0, width) {}

  /// Loads and scales a block of one head's queries. Returns the keys that they may attend to, cut
  /// into blocks and counted from `first_key`.
  Split start(int64_t head, Span queries) {
    queries_ = queries;
    if (problem_.mask.first.data) mask_ = problem_.mask.at(problem_.batch, head);
    query_.load(problem_.query.at(problem_.batch, head), queries);
    const auto scale = static_cast<T>(problem_.scale);
    std::transform(query_.row(0), query_.row(problem_.features), query_.row(0),
                   [scale](T x) { return x * scale; });
    const int64_t end = problem_.causal ? std::min(problem_.keys, problem_.diagonal + queries.end())
                                        : problem_.keys;
    if (problem_.window > 0) {
      first_key_ = std::clamp<int64_t>(own_key() - problem_.window + 1, 0, end - 1);
    }
    return Split::at_most(end - first_key_, strip_height, most_block_keys);
  }

  /// 0, unless there is a window.
  int64_t first_key() const { return first_key_; }

  ScoreBlock<T> score(Matrix<const T> key, Span keys) {
    const ScoreBlock<T> block{scores_.matrix(), keys.size,
                              round_up(queries_.size, vector_lanes<T>())};
    multiply_panels<T>({.rows = keys.size,
                        .columns = block.columns,
                        .depth = problem_.features,
                        .a = key,
                        .b = query_.panels(),
                        .c = block.scores,
                        .addend = mask_.data ? load_bias(keys) : Matrix<const T>{}});
    if (problem_.softcap > 0) cap_scores(block, static_cast<T>(problem_.softcap));
    if (problem_.causal) {
      for (int64_t k = std::max(keys.begin, own_key() + 1); k < keys.end(); ++k) {
        std::fill_n(scores_.row(k - keys.begin), k - own_key(), masked_score<T>);
      }
    }
    for (int64_t k = keys.begin; problem_.window > 0 && k < keys.end(); ++k) {
      const int64_t first_blind = std::max<int64_t>(k + problem_.window - own_key(), 0);
      if (first_blind >= queries_.size) break;
      T* scores = scores_.row(k - keys.begin);
      std::fill(scores + first_blind, scores + queries_.size, masked_score<T>);
    }
    return block;
  }

 private:
  /// The last key that a causal mask leaves to the block's first query.
  int64_t own_key() const { return problem_.diagonal + queries_.begin; }

  Matrix<const T> load_bias(Span keys) {
    const AnyMatrix mask = mask_.from(queries_.begin, keys.begin).transposed();
    // A padding mask is the same for all queries, so one column is loaded and then broadcast.
    const bool shared = mask.column_stride == 0;
    const int64_t columns = shared ? 1 : queries_.size;
    const Matrix<T> bias = bias_.matrix();
    if (!shared && columns < bias.row_stride) bias_.fill(0);
    if (mask.dtype == DType::boolean) {
      constexpr T terms[] = {masked_score<T>, 0};
      const Matrix<const uint8_t> keep = mask.as<uint8_t>();
      for (int64_t j = 0; j < columns; ++j) {
        for (int64_t i = 0; i < keys.size; ++i) bias(i, j) = terms[keep(i, j) != 0];
      }
    } else {
      copy_matrix(mask, keys.size, columns, bias.data, bias.row_stride);
    }
    return {bias.data, bias.row_stride, shared ? 0 : 1};
  }

  const Attention& problem_;
  QueryColumns<T> query_;
  QueryColumns<T> scores_;
  QueryColumns<T> bias_;
  AnyMatrix mask_;
  Span queries_;
  int64_t first_key_ = 0;
};

template <class T>
Split split_queries(const Attention& problem, int64_t limit) {
  return Split::at_most(problem.queries,
                        problem.queries < limit ? vector_lanes<T>() : panel_width<T>(), limit);
}

/// The multiply-adds of the forward pass for one block of queries.
inline double block_work(const Attention& problem, int64_t width) {
  return static_cast<double>(width * (problem.features + problem.value_features)) *
         static_cast<double>(problem.keys);
}

}  // namespace weft::cpu
