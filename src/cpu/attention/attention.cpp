// The forward pass, as in FlashAttention. A task runs one block of queries past all the blocks of
// keys that it attends to, with an online softmax: whenever a block raises a query's maximum score,
// the sums so far are rescaled. blocks.h describes the layout.

#include "cpu/attention/attention.h"

#include <utility>

#include <weft/threads.h>

#include "cpu/attention/blocks.h"
#include "cpu/attention/one_query.h"

namespace weft::cpu {
namespace {

/// Queries in a block: few enough that they and one block of scores fit in the L1 cache together.
constexpr int64_t forward_queries = 32;

template <class T>
class ForwardPass {
 public:
  ForwardPass(const Attention& problem, int64_t width)
      : problem_(problem),
        scorer_(problem, width),
        keys_(problem.features),
        values_(problem.value_features),
        sums_(problem.value_features, width),
        maxima_(1, width),
        totals_(1, width) {}

  void run(int64_t head, Span queries, const ResultBatch& output, T* statistics) {
    const AnyMatrix key = problem_.key.at(problem_.batch, head);
    const AnyMatrix value = problem_.value.at(problem_.batch, head);
    const Matrix<T> sums = sums_.matrix();
    T* maxima = maxima_.row(0);
    T* totals = totals_.row(0);
    maxima_.fill(masked_score<T>);
    totals_.fill(0);

    const Split blocks = scorer_.start(head, queries);
    for (int64_t part = 0; part < blocks.parts; ++part) {
      const Span keys = {scorer_.first_key() + blocks[part].begin, blocks[part].size};
      const ScoreBlock<T> block = scorer_.score(keys_.get(key, keys), keys);
      advance_softmax<T>(block, {maxima, totals, sums, part == 0 ? 0 : problem_.value_features});
      multiply_panels<T>({.rows = problem_.value_features,
                          .columns = block.columns,
                          .depth = keys.size,
                          .a = values_.get(value, keys).transposed(),
                          .b = Panels<T>::in_place(block.scores.data, block.scores.row_stride),
                          .c = sums,
                          .addend = part == 0 ? Matrix<const T>{} : sums.read_only()});
    }

    finish_softmax<T>({maxima, totals, sums, problem_.value_features}, queries.size);
    statistics += 2 * (head * problem_.queries + queries.begin);
    for (int64_t j = 0; j < queries.size; ++j) {
      statistics[2 * j] = maxima[j];
      statistics[2 * j + 1] = totals[j];
    }
    sums_.store(problem_, output, head, queries);
  }

 private:
  const Attention& problem_;
  Scorer<T> scorer_;
  KeyRows<T> keys_;
  KeyRows<T> values_;
  QueryColumns<T> sums_;
  QueryColumns<T> maxima_;
  QueryColumns<T> totals_;
};

template <class T>
void attend_in(const Attention& problem, const ResultBatch& output, T* statistics) {
  // Keys and values that overflow the L2 cache are read for at least two panels of queries.
  const bool are_far =
      problem.keys * (problem.features + problem.value_features) * int64_t{sizeof(T)} >
      resident_bytes();
  const Split blocks =
      split_queries<T>(problem, std::max(forward_queries, are_far ? 2 * panel_width<T>() : 0));
  const int64_t tasks = count_matrices(problem.batch) * blocks.parts;
  const int64_t grain = grain_for_work(block_work(problem, blocks.largest()));
  parallel_for(tasks, grain, [&](int64_t begin, int64_t end) {
    ForwardPass<T> pass(problem, blocks.largest());
    for (int64_t task = begin; task < end; ++task) {
      // Under a causal mask the last queries have the most keys, so their long tasks start first.
      pass.run(task / blocks.parts, blocks[blocks.parts - 1 - task % blocks.parts], output,
               statistics);
    }
  });
}

/// With a single query, as in decoding, all SIMD lanes but one would be idle. The query heads of a
/// group read the same keys, so they are treated as several queries of one head.
void make_heads_queries(Attention& problem, ResultBatch& output) {
  problem.queries = std::exchange(problem.batch.back(), 1);
  problem.query.first.row_stride = problem.query.strides.back();
  if (problem.mask.first.data) problem.mask.first.row_stride = problem.mask.strides.back();
  output.row_stride = output.strides.back();
}

}  // namespace

void attend(const Attention& problem, const ResultBatch& output, void* statistics) {
  Attention shaped = problem;
  ResultBatch results = output;
  if (problem.queries == 1 && !problem.causal) {
    if (!problem.mask.first.data &&
        attend_one_query(problem, output, static_cast<float*>(statistics)))
      return;
    make_heads_queries(shaped, results);
  }
  if (problem.query.first.dtype == DType::f64) {
    attend_in(shaped, results, static_cast<double*>(statistics));
  } else {
    attend_in(shaped, results, static_cast<float*>(statistics));
  }
}

}  // namespace weft::cpu
