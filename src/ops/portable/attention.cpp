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

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The features that a tile holds.
std::int64_t tile_width(const Attention& problem) {
  return tile::next_power_of_two(
      std::max({problem.query.size(-1), problem.value.size(-1), std::int64_t{16}}));
}

/// The queries or keys that a tile holds. A `dot` has two such tiles in shared memory.
std::int64_t tile_height(std::int64_t width, DType dtype) {
  constexpr std::int64_t tile_bytes = 8192;
  return std::min({tile_bytes / size_of(compute_dtype(dtype)) / width, width, std::int64_t{32}});
}

/// What all three kernels know of one member of the batch. Queries and keys go by the number of
/// their tile.
struct Scorer {
  std::int64_t height() const { return tile_height(width, query.dtype()); }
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

  /// Of scaled queries and keys, as [queries, keys], with -inf where a key is hidden.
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
    return where(visible, result, -infinity);
  }

  /// Causal queries see no tile of keys beyond their own.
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

/// What the keys so far have given each query.
struct RunningSoftmax {
  /// Takes up the result and the statistics that some keys gave.
  static RunningSoftmax from(const Value& result, const Value& shift, const Value& factor) {
    const Value total = where(factor == 0, 0, 1 / factor);
    return {where(factor == 0, -infinity, shift), total, result * total};
  }

  Value shift() const { return where(maximum == -infinity, 0, maximum); }
  Value factor() const { return where(total == 0, 0, 1 / total); }

  /// Raises the maxima to cover `largest`, and rescales the rest to match.
  void raise(const Value& largest) {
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
  const Scorer scorer{query, key, mask, causal, width, split.member};
  const Value own = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value key_head = head / scorer.group_size();
  const auto at = [&](const Value& feature) {
    return tile::Values{split.member, head, scorer.positions(own), feature};
  };

  const Value queries = scorer.rows(query, head, own) * scale;
  RunningSoftmax softmax =
      RunningSoftmax::from(split.earlier(results, at(scorer.features())),
                           split.earlier(statistics, at(0)), split.earlier(statistics, at(1)));
  const auto add_key_tile = [&](const Value& other) {
    const Value scores =
        scorer.scores(queries, scorer.rows(key, key_head, other), head, own, other);
    softmax.raise(amax(scores, 1));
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

/// Joins what the slices of the keys gave one query.
void merge_block(const Out& output, const Out& statistics, const In& partial_results,
                 const In& partial_statistics, Constant width) {
  const Value row = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value batch = tile::block_id(2);
  const auto part = [&](const Value& slice) {
    return RunningSoftmax::from(partial_results.load({slice, batch, head, row, 0}, {width}),
                                partial_statistics.load({slice, batch, head, row, 0}, {}),
                                partial_statistics.load({slice, batch, head, row, 1}, {}));
  };
  RunningSoftmax softmax = part(0);
  tile::loop(1, partial_results.size(0), 1, {softmax.maximum, softmax.total, softmax.sums},
             [&](const Value& slice) {
               RunningSoftmax next = part(slice);
               softmax.raise(next.maximum);
               next.raise(softmax.maximum);
               softmax.total += next.total;
               softmax.sums += next.sums;
             });
  output.store({batch, head, row, 0}, softmax.sums * softmax.factor());
  statistics.store({batch, head, row, 0}, softmax.shift());
  statistics.store({batch, head, row, 1}, softmax.factor());
}

/// It also leaves `means` for the next kernel: each query's weighted mean of its weights'
/// gradients.
void query_gradient_block(const Out& partials, const Out& means, const In& output,
                          const In& statistics, const In& gradient, const In& query, const In& key,
                          const In& value, const In& mask, const tile::Number& scale,
                          const Flag& causal, Constant width, const Steps& first, const Steps& span,
                          const Steps& steps) {
  const SplitKBlock split(partials, first, span, steps);
  const Scorer scorer{query, key, mask, causal, width, split.member};
  const Value own = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value key_head = head / scorer.group_size();

  const Value queries = scorer.rows(query, head, own) * scale;
  const Value pulls = scorer.rows(gradient, head, own);
  const Value shift = scorer.column(statistics, head, own, 0);
  const Value factor = scorer.column(statistics, head, own, 1);
  const Value mean = sum(pulls * scorer.rows(output, head, own), 1);
  means.scatter({split.member, head, scorer.positions(own), 0}, mean, split.begin == 0);

  Value total = scorer.zeros();
  tile::loop(split.begin, scorer.end_of_keys(own, split.end), 1, {total}, [&](const Value& other) {
    const Value keys = scorer.rows(key, key_head, other);
    const Value weights = exp(scorer.scores(queries, keys, head, own, other) - shift) * factor;
    const Value weight_gradients = dot(pulls, transpose(scorer.rows(value, key_head, other)));
    total = dot(weights * (weight_gradients - mean), keys, total);
  });
  split.add(partials, {split.member, head, scorer.positions(own), scorer.features()},
            total * scale);
}

/// Its steps go through the tiles of queries, and for each through the heads of the group.
void key_gradient_block(const Out& key_partials, const Out& value_partials, const In& means,
                        const In& statistics, const In& gradient, const In& query, const In& key,
                        const In& value, const In& mask, const tile::Number& scale,
                        const Flag& causal, Constant width, const Steps& first, const Steps& span,
                        const Steps& steps) {
  const SplitKBlock split(key_partials, first, span, steps);
  const Scorer scorer{query, key, mask, causal, width, split.member};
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
    const Value pulls = scorer.rows(gradient, head, other);
    const Value scores = scorer.scores(queries, keys, head, other, own);
    const Value weights = exp(scores - scorer.column(statistics, head, other, 0)) *
                          scorer.column(statistics, head, other, 1);
    const Value excess = dot(pulls, transpose(values)) - scorer.column(means, head, other, 0);
    value_total = dot(transpose(weights), pulls, value_total);
    key_total = dot(transpose(weights * excess), queries, key_total);
  });
  const tile::Values at{split.member, key_head, scorer.positions(own), scorer.features()};
  split.add(key_partials, at, key_total);
  split.add(value_partials, at, value_total);
}

/// It is a view for every output.
Tensor with_one_batch_axis(const Tensor& x) {
  return x.reshape({-1, x.size(-3), x.size(-2), x.size(-1)});
}

/// The problem as the kernels see it.
Attention normalized(const Attention& problem) {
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
                                     problem.scale, problem.causal, tile_width(problem)});
  return arguments;
}

/// A block for each tile of `own`. Its steps are the tiles of `other`, in each of `heads` heads.
SplitK split_over_tiles(const Attention& problem, const Tensor& own, const Tensor& other,
                        std::int64_t heads) {
  const std::int64_t width = tile_width(problem);
  const std::int64_t height = tile_height(width, own.dtype());
  // Mesa's software driver ends a thread's loops after 65,535 rounds in all, and those inside a
  // `dot` count.
  const std::int64_t most_steps = std::min<std::int64_t>(4096 / width, 32);
  return {{ceil_div(own.size(2), height), own.size(1), own.size(0)},
          ceil_div(other.size(2), height) * heads,
          most_steps};
}

void attend_normalized(const Attention& problem, const Tensor& output, const Tensor& statistics) {
  static const Immortal<tile::Kernel> kernel("attention", body_of<attend_block>);
  static const Immortal<tile::Kernel> merge("attention_merge", body_of<merge_block>);
  const SplitK over_keys = split_over_tiles(problem, problem.query, problem.key, 1);
  const Tensor partial_results = over_keys.partials_for(output);
  const Tensor partial_statistics = over_keys.partials_for(statistics);
  over_keys.launch(*kernel, with_problem({partial_results, partial_statistics}, problem));
  if (partial_results.size(0) == 1) return SplitK::collect(partial_results, output);
  merge->launch({output.size(2), output.size(1), output.size(0)}, output, statistics,
                partial_results, partial_statistics, tile_width(problem));
}

}  // namespace

bool Attention::fits_tiles() const { return tile_height(tile_width(*this), query.dtype()) >= 8; }

void attend(const Attention& problem, const Tensor& output, const Tensor& statistics) {
  Attention shaped = normalized(problem);
  Tensors results{with_one_batch_axis(output), with_one_batch_axis(statistics)};
  if (shaped.query.size(2) == 1 && !shaped.causal) {
    // A decoder's one query would leave its tile almost empty, so the heads of a group, which read
    // the same keys, take the place of the queries.
    for (Tensor* x : {&shaped.query, &shaped.mask, &results[0], &results[1]}) {
      if (x->defined()) *x = x->squeeze(-2).unflatten(-2, {shaped.key.size(1), -1});
    }
  }
  attend_normalized(shaped, results[0], results[1]);
}

void attend_backward(const Attention& problem, const Tensor& output, const Tensor& statistics,
                     const Tensor& output_gradient, const Tensors& gradients) {
  static const Immortal<tile::Kernel> for_queries("attention_query_gradient",
                                                  body_of<query_gradient_block>);
  static const Immortal<tile::Kernel> for_keys("attention_key_gradient",
                                               body_of<key_gradient_block>);
  const Attention shaped = normalized(problem);
  const Tensor softmax = with_one_batch_axis(statistics);
  const Tensor pulls = with_one_batch_axis(output_gradient);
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
      with_problem({partials[0], means, with_one_batch_axis(output), softmax, pulls}, shaped));
  over_queries.launch(*for_keys,
                      with_problem({partials[1], partials[2], means, softmax, pulls}, shaped));
  for (std::size_t i = 0; i < results.size(); ++i) SplitK::collect(partials[i], results[i]);
}

}  // namespace weft::portable
