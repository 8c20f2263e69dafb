#include <weft/models/kv_cache.h>

#include <cmath>
#include <utility>

#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>

#include "fail.h"

namespace weft::models {

KvCache::KvCache(Tensor positions, std::span<const Tensor> layers, std::span<const Tensor> memory,
                 Tensor memory_lengths)
    : positions_(std::move(positions)),
      layers_(layers),
      memory_(memory),
      memory_lengths_(std::move(memory_lengths)) {}

Tensor KvCache::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                       const KvAttentionOptions& options) {
  if (next_layer_ == layers_.size())
    fail(ErrorKind::argument, "the network attends in more than its {} layers", layers_.size());
  const Tensors cache = layers_[next_layer_++].unbind();
  const Tensor first = positions_.select(0, 0).select(0, 0);
  update_cache(cache[0], cache[1], key, value, first);
  if (!options.position_bias.defined()) {
    return cached_attention(query, cache[0], cache[1], first,
                            {.scale = options.scale, .window = options.window});
  }
  // This reads the whole room, which holds zeros where there is no token yet.
  const Tensor distances = positions_.t() - arange(room(), {.device = query.device()});
  const Tensor is_seen = logical_and(distances >= 0, distances < options.window.value_or(room()));
  return scaled_dot_product_attention(
      query, cache[0], cache[1],
      {.attn_mask = where(is_seen, options.position_bias, -INFINITY), .scale = options.scale});
}

Tensor KvCache::attend_to_memory(const Tensor& query, std::optional<double> scale) {
  if (next_memory_ == memory_.size()) {
    fail(ErrorKind::argument,
         "the network attends to the memory of more layers than the {} that it was given",
         memory_.size() / 2);
  }
  const Tensor& keys = memory_[next_memory_++];
  const Tensor& values = memory_[next_memory_++];
  // The beams of a text become a group of query heads, which reads its keys and values once.
  const std::int64_t texts = keys.size(0);
  const std::int64_t beams = query.size(0) / texts;
  const Tensor grouped = query.unflatten(0, {texts, beams}).transpose(1, 2).flatten(1, 2);
  // A query that comes after all keys sees them all.
  const Tensor mixed = cached_attention(grouped, keys, values, memory_lengths_,
                                        {.length = memory_lengths_, .scale = scale});
  return mixed.unflatten(1, {query.size(1), beams}).transpose(1, 2).flatten(0, 1);
}

}  // namespace weft::models
