#include "networks/language_model.h"

#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/linalg.h>

namespace weft::models {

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

Tensor Context::attend(std::int64_t layer, const Tensor& query, const Tensor& key,
                       const Tensor& value, double scale) const {
  Tensor mixed;
  if (cache.defined()) {
    const Tensor keys = cache.select(0, layer).select(0, 0).index_copy_(2, positions, key);
    const Tensor values = cache.select(0, layer).select(0, 1).index_copy_(2, positions, value);
    mixed = cached_attention(query, keys, values, positions.select(0, 0), {.scale = scale});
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
