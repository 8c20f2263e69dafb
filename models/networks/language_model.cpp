#include "networks/language_model.h"

#include <algorithm>
#include <utility>

#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/linalg.h>
#include <weft/ops/rearrange.h>

namespace weft::models {
namespace {

/// Causal attention in a sliding window, where the queries belong to the last of the keys. Each
/// block of queries gets only the keys that it can see, so the work is linear in the length.
Tensor sliding_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                         std::int64_t window, double scale) {
  constexpr std::int64_t block_length = 256;
  const TensorOptions options = {.device = query.device()};
  Tensors blocks;
  std::int64_t end = keys.size(2) - query.size(2);
  for (const Tensor& block : query.split(block_length, 2)) {
    const std::int64_t first = std::exchange(end, end + block.size(2));
    const std::int64_t start = std::max<std::int64_t>(first - window + 1, 0);
    const Tensor place = arange(first, end, options).unsqueeze(1);
    const Tensor other = arange(start, end, options);
    blocks.push_back(scaled_dot_product_attention(
        block, keys.narrow(2, start, end - start), values.narrow(2, start, end - start),
        {.attn_mask = logical_and(other <= place, other > place - window), .scale = scale}));
  }
  return cat(blocks, 2);
}

}  // namespace

Projection::Projection(std::int64_t in, std::int64_t out, bool has_bias, Order order)
    : weight(
          add_parameter("weight", empty(order == Order::out_in ? Shape{out, in} : Shape{in, out}))),
      bias_(add_parameter("bias", has_bias ? empty({out}) : Tensor())),
      order_(order) {}

Tensor Projection::operator()(const Tensor& x) const {
  const Tensor y = linear(x, matrix(), bias_);
  return is_adapted() ? y + (**adapter_)(x) : y;
}

void Projection::adapt(const nn::Layer& adapter) { adapter_->emplace(add("adapter", adapter)); }

Tensor Context::attend(AttentionLayer layer, const Tensor& query, const Tensor& key,
                       const Tensor& value, double scale) const {
  const LayerCache& cache = layer.window > 0 ? sliding : full;
  const auto with_earlier = [&](int which, const Tensor& added) {
    if (!cache.entries.defined()) return added;
    return cache.entries.select(0, layer.index)
        .select(0, which)
        .index_copy_(2, cache.places, added);
  };
  const Tensor keys = with_earlier(0, key);
  const Tensor values = with_earlier(1, value);
  Tensor mixed;
  if (layer.window > 0 && keys.size(2) > layer.window) {
    mixed = sliding_attention(query, keys, values, layer.window, scale);
  } else if (cache.entries.defined()) {
    mixed = cached_attention(query, keys, values, cache.places.select(0, 0), {.scale = scale});
  } else {
    mixed = scaled_dot_product_attention(query, key, value, {.is_causal = true, .scale = scale});
  }
  return mixed.transpose(1, 2).flatten(2);
}

void LanguageModel::finish(const nn::Embedding& embedding, const std::string& embedding_name,
                           bool may_tie, const StateDict& weights, const Source& source,
                           const ModelOptions& options) {
  const bool are_apart = weights.contains("lm_head.weight") && weights.contains(embedding_name) &&
                         !weights.at("lm_head.weight").shares_storage(weights.at(embedding_name));
  head.emplace(add("lm_head", nn::Linear(may_tie && !are_apart ? embedding.weight
                                                               : empty(embedding.weight.shape()))));
  take_weights(*this, weights, source, options);
}

}  // namespace weft::models
