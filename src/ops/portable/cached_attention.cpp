// A block takes one query, and loops over its visible keys a few at a time, with an online softmax.

#include "ops/portable/cached_attention.h"

#include <weft/tile.h>

#include <algorithm>
#include <limits>

#include "core/immortal.h"
#include "ops/portable/parts/kernel_body.h"

namespace weft::portable {
namespace {

using tile::In;
using tile::Value;

constexpr std::int64_t elements_per_step = 4096;
constexpr std::int64_t most_keys_per_step = 64;

void cached_attention_block(const tile::Out& result, const In& queries, const In& keys,
                            const In& values, const In& positions, const In& lengths,
                            tile::Constant features, tile::Constant value_features,
                            const tile::Number& scale, const tile::Scalar<std::int64_t>& window,
                            tile::Constant has_softcap, const tile::Number& softcap) {
  const Value query = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value batch = tile::block_id(2);
  const Value capacity = keys.size(2);
  const Value first = positions.load({batch}, {});
  const Value valid = lengths.defined() ? lengths.load({batch}, {}) : first + queries.size(2);
  tile::check((first >= 0) & (first <= capacity) & (valid >= 0) & (valid <= capacity),
              "the queries' positions or the length do not fit the cache", ErrorKind::index);
  const Value seen = minimum(minimum(valid, first + query + 1), capacity);

  const DType type = queries.tile_dtype();
  const std::int64_t step = std::clamp<std::int64_t>(
      elements_per_step / std::max(features, value_features), 1, most_keys_per_step);
  const Value key_head = head / (queries.size(1) / keys.size(1));
  const Value scaled_query = queries.load({batch, head, query, 0}, {1, features}) * scale;
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  Value largest = tile::full({1, 1}, lowest, type);
  Value total = tile::zeros({1, 1}, type);
  Value sums = tile::zeros({1, value_features}, type);
  const Value oldest = where(window > 0, maximum(first + query - window + 1, 0), 0);
  tile::loop(oldest, seen, step, {largest, total, sums}, [&](const Value& start) {
    const tile::Values origin = {batch, key_head, start, 0};
    const Value is_seen = start + unsqueeze(tile::arange(step), 1) < seen;
    Value scores = sum(keys.load(origin, {step, features}) * scaled_query, 1);
    if (has_softcap != 0) scores = tanh(scores / softcap) * softcap;
    scores = where(is_seen, scores, lowest);
    const Value next = maximum(largest, amax(scores, 0));
    const Value shift = where(next == lowest, 0, next);
    const Value correction = exp(largest - shift);
    const Value weights = exp(scores - shift);
    total = total * correction + sum(weights, 0);
    sums = sums * correction +
           sum(where(is_seen, weights * values.load(origin, {step, value_features}), 0), 0);
    largest = next;
  });
  result.store({batch, head, query, 0}, sums / where(total == 0, 1, total));
}

void cache_store_block(const tile::Out& cache, const In& added, const In& positions,
                       tile::Constant features) {
  const Value token = tile::block_id(0);
  const Value head = tile::block_id(1);
  const Value batch = tile::block_id(2);
  const Value first = positions.load({batch}, {});
  const Value fits = (first >= 0) & (first <= cache.size(2) - added.size(2));
  tile::check(fits, "the new entries do not fit the cache at their position", ErrorKind::index);
  // A store outside the tensor does nothing.
  cache.store({batch, head, where(fits, first + token, -1), 0},
              added.load({batch, head, token, 0}, {features}));
}

}  // namespace

void store_in_cache(const Tensor& cache, const Tensor& added, const Tensor& positions) {
  static const Immortal<tile::Kernel> kernel("update_cache", body_of<cache_store_block>);
  kernel->launch({added.size(2), added.size(1), added.size(0)}, cache, added, positions,
                 tile::next_power_of_two(added.size(3)));
}

void attend_to_cache(const Tensor& result, const Tensors& in, const CacheScoring& scoring) {
  static const Immortal<tile::Kernel> kernel("cached_attention", body_of<cached_attention_block>);
  kernel->launch({result.size(2), result.size(1), result.size(0)}, result, in[0], in[1], in[2],
                 in[3], in[4], tile::next_power_of_two(in[0].size(3)),
                 tile::next_power_of_two(result.size(3)), scoring.scale, scoring.window,
                 scoring.softcap > 0 ? 1 : 0, scoring.softcap);
}

}  // namespace weft::portable
