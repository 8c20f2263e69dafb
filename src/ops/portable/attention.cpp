// FlashAttention: a block holds a tile of queries and loops over the tiles of keys, so only one
// tile of scores exists at a time. The forward pass is an online softmax, which rescales its sums
// whenever a query's maximum rises. The backward pass recomputes the scores, once for the queries'
// gradient and once for those of the keys and values, so that no sum needs atomics.
//
// Kernels see operands as [batch, heads, length, features]. Only the mask keeps its batch axes,
// since merging them could take a copy as large as the scores.

#include "ops/portable/attention.h"

#include <weft/ops/creation.h>
#include <weft/tile/control.h>
#include <weft/tile/math.h>
#include <weft/tile/shaping.h>

#include <algorithm>
#include <limits>

#include "core/arithmetic.h"
#include "core/dtypes.h"
#include "core/immortal.h"
#include "ops/linalg/matrices.h"
#include "ops/portable/parts/kernel_body.h"
#include "ops/portable/parts/tiled_product.h"

namespace weft::portable {
namespace {

using tile::Constant;
using tile::In;
using tile::Out;
using tile::Value;
using Flag = tile::Scalar<bool>;

/// The score of a key that is masked out.
constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// The features that a tile holds.
std::int64_t feature_tile_width(const Attention& problem) {
  return tile::next_power_of_two(
      std::max({problem.query.size(-1), problem.value.size(-1), std::int64_t{16}}));
}

/// The queries or keys that a tile holds. A `dot` has two such tiles in shared memory.
std::int64_t sequence_tile_height(std::int64_t width, DType dtype) {
  constexpr std::int64_t tile_bytes = 8192;
  return std::min({tile_bytes / size_of(compute_dtype(dtype)) / width, width, std::int64_t{32}});
}

/// The operands that the forward kernel and both backward kernels share, for one batch entry.
/// Queries and keys are addressed by the index of their tile.
struct Scorer {
  std::int64_t height() const { return sequence_tile_height(width, query.dtype()); }
  Value group_size() const { return query.size(1) / key.size(1); }
  Value positions(const Value& number) const {
    return unsqueeze(tile::arange(height()), 1) + number * height();
  }
  Value features() const { return unsqueeze(tile::arange(width), 0); }
  Value zeros() const { return tile::zeros({height(), width}, query.tile_dtype()); }

  Value rows(const In& x, const Value& head, const Value& number) const {
    return x.load({batch, head, number * height(), 0}, {height(), width});
  }
  Value column(const In& x, const Value& head, const Value& number, int which) const {
    return x.load({batch, head, number * height(), which}, {height(), 1});
  }

  /// The scores of a tile of scaled queries and a tile of keys, as [queries, keys], with -inf where
  /// a key is masked out.
  Value scores(const Value& queries, const Value& keys, const Value& head, const Value& query_tile,
               const Value& key_tile) const {
    const Value row = positions(query_tile);
    const Value place = unsqueeze(tile::arange(height()), 0) + key_tile * height();
    Value result = dot(queries, transpose(keys));
    Value visible = (row < query.size(2)) & (place < key.size(2)) & (~causal | (place <= row));
    if (mask.defined()) {
      tile::Values coordinates = batch_coordinates(mask, mask.dim() - 3, batch);
      coordinates.insert(coordinates.end(), {head, row, place});
      const Value given = mask.gather(coordinates);
      if (mask.dtype() == DType::boolean) {
        visible = visible & given;
      } else {
        result += given;
      }
    }
    return where(visible, result, hidden_score);
  }

  /// Where the loop over key tiles ends. A causal mask hides all those past the diagonal.
  Value end_of_keys(const Value& query_tile, const Value& end) const {
    return where(causal, minimum(end, query_tile + 1), end);
  }

  In query;
  In key;
  In mask;
  Value causal;
  Constant width;
  Value batch;
};

/// The state of each query's online softmax, over the keys so far.
struct OnlineSoftmax {
  /// Resumes from the result and the statistics of some of the keys.
  static OnlineSoftmax from(const Value& result, const Value& shift, const Value& factor) {
    const Value total = where(factor == 0, 0, 1 / factor);
    return {where(factor == 0, hidden_score, shift), total, result * total};
  }

  Value shift() const { return where(maximum == hidden_score, 0, maximum); }
  Value factor() const { return where(total == 0, 0, 1 / total); }

  /// Raises the maxima to cover `largest`, and rescales the rest to match.
  void raise_maximum(const Value& largest) {
    const Value before = maximum;
    maximum = tile::maximum(maximum, largest);
    const Value correction = exp(before - shift());
    total *= correction;
    sums *= correction;
  }

  Value maximum;
  Value total;  ///< Of exp(score - maximum).
  Value sums;   ///< Of the values, weighted likewise.
};

void attend_block(const Out& results, const Out& statistics, const In& query, const In& key,
                  const In& value, const In& mask, const tile::Number& scale, const Flag& causal,
                  Constant width, const Steps& first, const Steps& span, const Steps& steps) {
  const SplitKBlock split(results, first, span, steps);
  const Scorer scorer{query, key, mask, causal, width, split.batch};
  const Value own = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value key_head = head / scorer.group_size();
  const auto at = [&](const Value& feature) {
    return tile::Values{split.batch, head, scorer.positions(own), feature};
  };

  const Value queries = scorer.rows(query, head, own) * scale;
  OnlineSoftmax softmax =
      OnlineSoftmax::from(split.earlier(results, at(scorer.features())),
                          split.earlier(statistics, at(0)), split.earlier(statistics, at(1)));
  const auto add_key_tile = [&](const Value& other) {
    const Value scores =
        scorer.scores(queries, scorer.rows(key, key_head, other), head, own, other);
    softmax.raise_maximum(amax(scores, 1));
    const Value weights = exp(scores - softmax.shift());
    softmax.total += sum(weights, 1);
    softmax.sums = dot(weights, scorer.rows(value, key_head, other), softmax.sums);
  };
  tile::loop(split.begin, scorer.end_of_keys(own, split.end), 1,
             {softmax.maximum, softmax.total, softmax.sums}, add_key_tile);
  split.store(results, at(scorer.features()), softmax.sums * softmax.factor());
  split.store(statistics, at(0), softmax.shift());
  split.store(statistics, at(1), softmax.factor());
}

/// Merges one query's partial results from the split-K slices of the keys.
void merge_block(const Out& output, const Out& statistics, const In& partial_results,
                 const In& partial_statistics, Constant width) {
  const Value row = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value batch = tile::block_id(2);
  const auto part = [&](const Value& slice) {
    return OnlineSoftmax::from(partial_results.load({slice, batch, head, row, 0}, {width}),
                               partial_statistics.load({slice, batch, head, row, 0}, {}),
                               partial_statistics.load({slice, batch, head, row, 1}, {}));
  };
  OnlineSoftmax softmax = part(0);
  tile::loop(1, partial_results.size(0), 1, {softmax.maximum, softmax.total, softmax.sums},
             [&](const Value& slice) {
               OnlineSoftmax next = part(slice);
               softmax.raise_maximum(next.maximum);
               next.raise_maximum(softmax.maximum);
               softmax.total += next.total;
               softmax.sums += next.sums;
             });
  output.store({batch, head, row, 0}, softmax.sums * softmax.factor());
  statistics.store({batch, head, row, 0}, softmax.shift());
  statistics.store({batch, head, row, 1}, softmax.factor());
}

/// It also writes `means` for `key_gradient_block`: each query's sum of output times output
/// gradient, which FlashAttention calls D.
void query_gradient_block(const Out& partials, const Out& means, const In& output,
                          const In& statistics, const In& gradient, const In& query, const In& key,
                          const In& value, const In& mask, const tile::Number& scale,
                          const Flag& causal, Constant width, const Steps& first, const Steps& span,
                          const Steps& steps) {
  const SplitKBlock split(partials, first, span, steps);
  const Scorer scorer{query, key, mask, causal, width, split.batch};
  const Value own = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value key_head = head / scorer.group_size();

  const Value queries = scorer.rows(query, head, own) * scale;
  const Value upstream = scorer.rows(gradient, head, own);
  const Value shift = scorer.column(statistics, head, own, 0);
  const Value factor = scorer.column(statistics, head, own, 1);
  const Value mean = sum(upstream * scorer.rows(output, head, own), 1);
  means.scatter({split.batch, head, scorer.positions(own), 0}, mean, split.begin == 0);

  Value total = scorer.zeros();
  tile::loop(split.begin, scorer.end_of_keys(own, split.end), 1, {total}, [&](const Value& other) {
    const Value keys = scorer.rows(key, key_head, other);
    const Value weights = exp(scorer.scores(queries, keys, head, own, other) - shift) * factor;
    const Value weight_gradients = dot(upstream, transpose(scorer.rows(value, key_head, other)));
    total = dot(weights * (weight_gradients - mean), keys, total);
  });
  split.add(partials, {split.batch, head, scorer.positions(own), scorer.features()}, total * scale);
}

/// Its split-K steps count the tiles of queries, and within each the query heads that share this
/// key head.
void key_gradient_block(const Out& key_partials, const Out& value_partials, const In& means,
                        const In& statistics, const In& gradient, const In& query, const In& key,
                        const In& value, const In& mask, const tile::Number& scale,
                        const Flag& causal, Constant width, const Steps& first, const Steps& span,
                        const Steps& steps) {
  const SplitKBlock split(key_partials, first, span, steps);
  const Scorer scorer{query, key, mask, causal, width, split.batch};
  const Value own = tile::block_id(0);
  const Value key_head = tile::block_id(1);
  const Value group = scorer.group_size();

  const Value keys = scorer.rows(key, key_head, own);
  const Value values = scorer.rows(value, key_head, own);
  Value key_total = scorer.zeros();
  Value value_total = scorer.zeros();
  const Value begin = where(causal, maximum(split.begin, own * group), split.begin);
  tile::loop(begin, split.end, 1, {key_total, value_total}, [&](const Value& step) {
    const Value other = step / group;
    const Value head = key_head * group + step % group;
    const Value queries = scorer.rows(query, head, other) * scale;
    const Value upstream = scorer.rows(gradient, head, other);
    const Value scores = scorer.scores(queries, keys, head, other, own);
    const Value weights = exp(scores - scorer.column(statistics, head, other, 0)) *
                          scorer.column(statistics, head, other, 1);
    const Value excess = dot(upstream, transpose(values)) - scorer.column(means, head, other, 0);
    value_total = dot(transpose(weights), upstream, value_total);
    key_total = dot(transpose(weights * excess), queries, key_total);
  });
  const tile::Values at{split.batch, key_head, scorer.positions(own), scorer.features()};
  split.add(key_partials, at, key_total);
  split.add(value_partials, at, value_total);
}

/// Merges the batch axes. That never copies an output, so kernels may write through it.
Tensor with_one_batch_axis(const Tensor& x) {
  return x.reshape({-1, x.size(-3), x.size(-2), x.size(-1)});
}

/// The problem with one batch axis, and with the mask expanded to the shape of the scores.
Attention in_kernel_layout(const Attention& problem) {
  Shape scores = with_axes(leading_axes(problem.query.shape(), 1), {problem.key.size(-2)});
  if (scores.size() == 3) scores.insert(scores.begin(), 1);
  return {with_one_batch_axis(problem.query),
          with_one_batch_axis(problem.key),
          with_one_batch_axis(problem.value),
          problem.mask.defined() ? problem.mask.expand(scores) : Tensor(),
          problem.scale,
          problem.causal};
}

tile::Arguments with_problem(tile::Arguments arguments, const Attention& problem) {
  arguments.insert(arguments.end(), {problem.query, problem.key, problem.value, problem.mask,
                                     problem.scale, problem.causal, feature_tile_width(problem)});
  return arguments;
}

/// A block for each tile of `own`. Its steps are the tiles of `other`, in each of `heads` heads.
SplitK split_over_tiles(const Attention& problem, const Tensor& own, const Tensor& other,
                        std::int64_t heads) {
  const std::int64_t width = feature_tile_width(problem);
  const std::int64_t height = sequence_tile_height(width, own.dtype());
  // Mesa's software driver ends a thread's loops after 65,535 iterations in all, including those
  // inside a `dot`.
  const std::int64_t most_steps = std::min<std::int64_t>(4096 / width, 32);
  return {{ceil_div(own.size(2), height), own.size(1), own.size(0)},
          ceil_div(other.size(2), height) * heads,
          most_steps};
}

void launch_attention(const Attention& problem, const Tensor& output, const Tensor& statistics) {
  static const Immortal<tile::Kernel> kernel("attention", body_of<attend_block>);
  static const Immortal<tile::Kernel> merge("attention_merge", body_of<merge_block>);
  const SplitK over_keys = split_over_tiles(problem, problem.query, problem.key, 1);
  const Tensor partial_results = over_keys.partials_for(output);
  const Tensor partial_statistics = over_keys.partials_for(statistics);
  over_keys.launch(*kernel, with_problem({partial_results, partial_statistics}, problem));
  if (partial_results.size(0) == 1) return SplitK::reduce_partials(partial_results, output);
  merge->launch({output.size(2), output.size(1), output.size(0)}, output, statistics,
                partial_results, partial_statistics, feature_tile_width(problem));
}

}  // namespace

bool Attention::fits_tiles() const {
  return sequence_tile_height(feature_tile_width(*this), query.dtype()) >= 8;
}

void attend(const Attention& problem, const Tensor& output, const Tensor& statistics) {
  Attention shaped = in_kernel_layout(problem);
  Tensors results{with_one_batch_axis(output), with_one_batch_axis(statistics)};
  if (shaped.query.size(2) == 1 && !shaped.causal) {
    // In decoding, a single query would leave its tile almost empty. The query heads that share a
    // key head read the same keys, so they become the rows of the tile.
    for (Tensor* x : {&shaped.query, &shaped.mask, &results[0], &results[1]}) {
      if (x->defined()) *x = x->squeeze(-2).unflatten(-2, {shaped.key.size(1), -1});
    }
  }
  launch_attention(shaped, results[0], results[1]);
}

void attend_backward(const Attention& problem, const Tensor& output, const Tensor& statistics,
                     const Tensor& output_gradient, const Tensors& gradients) {
  static const Immortal<tile::Kernel> for_queries("attention_query_gradient",
                                                  body_of<query_gradient_block>);
  static const Immortal<tile::Kernel> for_keys("attention_key_gradient",
                                               body_of<key_gradient_block>);
  const Attention shaped = in_kernel_layout(problem);
  const Tensor softmax = with_one_batch_axis(statistics);
  const Tensor upstream = with_one_batch_axis(output_gradient);
  const Tensor means = empty(with_axes(leading_axes(softmax.shape(), 1), {1}),
                             {.dtype = softmax.dtype(), .device = softmax.device()});

  const SplitK over_keys = split_over_tiles(shaped, shaped.query, shaped.key, 1);
  const SplitK over_queries =
      split_over_tiles(shaped, shaped.key, shaped.query, shaped.query.size(1) / shaped.key.size(1));
  Tensors results;
  for (const Tensor& gradient : gradients) results.push_back(with_one_batch_axis(gradient));
  const Tensors partials{over_keys.partials_for(results[0]), over_queries.partials_for(results[1]),
                         over_queries.partials_for(results[2])};
  over_keys.launch(
      *for_queries,
      with_problem({partials[0], means, with_one_batch_axis(output), softmax, upstream}, shaped));
  over_queries.launch(*for_keys,
                      with_problem({partials[1], partials[2], means, softmax, upstream}, shaped));
  for (std::size_t i = 0; i < results.size(); ++i) SplitK::reduce_partials(partials[i], results[i]);
}

}  // namespace weft::portable
