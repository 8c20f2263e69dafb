#include "networks/transformer/network.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <weft/memory.h>
#include <weft/models/loading.h>
#include <weft/ops/activation.h>
#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>
#include <weft/ops/normalization.h>
#include <weft/ops/rearrange.h>
#include <weft/ops/reduction.h>
#include <weft/ops/sort.h>

namespace weft::models::transformer {
namespace {

/// Of [texts, length, ...].
Tensor last_token(const Tensor& x) { return x.narrow(1, x.size(1) - 1, 1); }

/// Causal attention within whole texts. With a window, each block of queries gets only the keys
/// that it can see, so that the work of the gradient is linear in the length too.
Tensor attend_without_cache(const Tensor& query, const Tensor& keys, const Tensor& values,
                            const CachedAttentionOptions& options) {
  const std::int64_t length = query.size(2);
  const std::int64_t window = options.window.value_or(length);
  if (length == 0 || (window >= length && !options.softcap)) {
    return scaled_dot_product_attention(query, keys, values,
                                        {.is_causal = true, .scale = options.scale});
  }
  constexpr std::int64_t block_length = 256;
  Tensors blocks;
  std::int64_t end = 0;
  for (const Tensor& block : query.split(block_length, 2)) {
    const std::int64_t first = std::exchange(end, end + block.size(2));
    const std::int64_t start = std::max<std::int64_t>(first - window + 1, 0);
    blocks.push_back(cached_attention(
        block, keys.narrow(2, start, end - start), values.narrow(2, start, end - start),
        full({}, first - start, {DType::i64, query.device()}), options));
  }
  return cat(blocks, 2);
}

}  // namespace

Network::Network(const Checkpoint& checkpoint, const ModelOptions& options)
    : s(checkpoint.settings), layers_(s.layers()), is_narrow_gguf_(checkpoint.is_narrow_gguf) {
  for (const TensorEntry& entry : list_tensors(s)) {
    // If the previous weight was converted or moved, nothing will ask for its old memory again.
    memory::trim();
    Components& parts = entry.layer ? layers_[*entry.layer] : outer_;
    if (entry.is_bias) {
      parts.at(entry.part).add_bias(checkpoint.take(entry), options);
      continue;
    }
    const std::int64_t interleaving = s.is_interleaved && entry.is_turned() ? s.head_features : 0;
    parts.emplace(entry.part,
                  Component::with_weight(module_at(*this, entry.module), entry,
                                         checkpoint.take(entry), options, interleaving));
    if (entry.layer == 0 && entry.use == Use::matrix && entry.shape.size() == 2)
      projection_order_.push_back(entry.part);
  }
  if (s.is_tied) {
    nn::Module head = module_at(*this, "lm_head");
    const nn::Weight table = head.add_weight("weight", outer_.at(Part::tokens).weight.parameter());
    outer_.emplace(Part::head, Component{"lm_head", head, table});
  }
  requires_grad_(false);
  eval();
  memory::trim();

  if (s.rope.features > 0) rope_.emplace(s.rope, s.is_interleaved);
  if (s.sliding_rope_base > 0) {
    sliding_rope_.emplace(RopeSettings{.features = s.rope.features, .base = s.sliding_rope_base},
                          s.is_interleaved);
  }
}

Tensor Network::operator()(const Input& input) const {
  Pass pass{input};
  if (rope_) pass.frequencies = rope_->frequencies(input.text_lengths);
  if (sliding_rope_) pass.sliding_frequencies = sliding_rope_->frequencies(input.text_lengths);

  Tensor x = outer_.at(Part::tokens).look_up(input.ids);
  if (s.family->scales_embeddings) x = x * std::sqrt(s.width);
  if (outer_.contains(Part::positions)) x = x + outer_.at(Part::positions).look_up(input.positions);
  for (std::int64_t layer = 0; layer < s.layers(); ++layer) {
    const Components& parts = layers_[layer];
    // No later layer needs the other tokens' states.
    const bool only_last = input.wants_only_last && layer + 1 == s.layers() && x.size(1) > 1;
    const Tensor mixed =
        attention(layer, normalize(parts, Part::attention_norm, x), pass, only_last);
    x = (only_last ? last_token(x) : x) + normalize(parts, Part::after_attention_norm, mixed);
    const Tensor normal = normalize(parts, Part::mlp_norm, x);
    const Tensor change = s.experts > 0 ? mixture_of_experts(parts, normal) : mlp(parts, normal);
    x = x + normalize(parts, Part::after_mlp_norm, change);
  }
  const Tensor logits = outer_.at(Part::head)(normalize(outer_, Part::final_norm, x));
  return s.logit_cap > 0 ? tanh(logits / s.logit_cap) * s.logit_cap : logits;
}

Tensor Network::normalize(const Components& parts, Part norm, const Tensor& x) const {
  const auto found = parts.find(norm);
  if (found == parts.end()) return x;
  const Tensor& weight = found->second.weight.parameter();
  const Tensor gain = s.family->norms_add_one ? weight + 1 : weight;
  if (s.family->has_layer_norms)
    return layer_norm(x, x.size(-1), {gain, found->second.bias, s.eps});
  return rms_norm(x, x.size(-1), {gain, s.eps});
}

Tensors Network::queries_keys_values(const Components& parts, const Tensor& x,
                                     bool only_last) const {
  if (parts.contains(Part::query_key_value)) {
    const std::int64_t shared = s.shared_heads * s.head_features;
    Tensors three =
        parts.at(Part::query_key_value)(x).split({s.heads * s.head_features, shared, shared}, 2);
    if (only_last) three[0] = last_token(three[0]);
    return three;
  }
  const Component& query = parts.at(Part::query);
  const Component& key = parts.at(Part::key);
  const Component& value = parts.at(Part::value);
  if (!only_last) return project_each(x, {&query, &key, &value});
  const Tensors two = project_each(x, {&key, &value});
  return {query(last_token(x)), two[0], two[1]};
}

Tensor Network::attention(std::int64_t layer, const Tensor& x, const Pass& pass,
                          bool only_last) const {
  const Components& parts = layers_[layer];
  const Tensors three = queries_keys_values(parts, x, only_last);
  const auto by_heads = [&](const Tensor& joined) {
    return joined.unflatten(2, {joined.size(2) / s.head_features, s.head_features});
  };
  Tensor query = normalize(parts, Part::query_norm, by_heads(three[0])).transpose(1, 2);
  Tensor key = normalize(parts, Part::key_norm, by_heads(three[1])).transpose(1, 2);
  const Tensor value = by_heads(three[2]).transpose(1, 2);
  const Tensor& positions = pass.input.positions;
  const Tensor query_positions = only_last ? last_token(positions) : positions;

  double scale = s.scales_by_layer ? s.scale / static_cast<double>(layer + 1) : s.scale;
  if (sliding_rope_ && s.slides[layer]) {
    query = sliding_rope_->turn(query, query_positions, pass.sliding_frequencies);
    key = sliding_rope_->turn(key, positions, pass.sliding_frequencies);
  } else if (rope_) {
    query = rope_->turn(query, query_positions, pass.frequencies);
    key = rope_->turn(key, positions, pass.frequencies);
    // The gains of both go into the scale, or into the queries if only some features turn.
    const double gain = s.rope.gain * s.rope.gain;
    if (s.rope.features == s.head_features) {
      scale *= gain;
    } else if (gain != 1) {
      const Tensor turns = arange(s.head_features, {.device = x.device()}) < s.rope.features;
      query = where(turns, query * gain, query);
    }
  }

  CachedAttentionOptions options = {.scale = scale};
  if (s.slides[layer]) options.window = s.window;
  if (s.score_cap > 0) options.softcap = s.score_cap;
  Tensor mixed;
  if (pass.input.caches.empty()) {
    mixed = attend_without_cache(query, key, value, options);
  } else {
    const Tensors cache = pass.input.caches[layer].unbind();
    update_cache(cache[0], cache[1], key, value, positions.select(1, 0));
    mixed = cached_attention(query, cache[0], cache[1], query_positions.select(1, 0), options);
  }
  return parts.at(Part::attention_output)(mixed.transpose(1, 2).flatten(2));
}

Tensor Network::mlp(const Components& parts, const Tensor& x) const {
  const Component& down = parts.at(Part::down);
  if (!parts.contains(Part::gate) && !parts.contains(Part::gate_up))
    return down(s.activation(parts.at(Part::up)(x)));
  const Tensors halves = parts.contains(Part::gate_up)
                             ? parts.at(Part::gate_up)(x).split(s.inner, 2)
                             : project_each(x, {&parts.at(Part::gate), &parts.at(Part::up)});
  return down(s.activation(halves[0]) * halves[1]);
}

Tensor Network::mixture_of_experts(const Components& parts, const Tensor& x) const {
  const Tensor scores = parts.at(Part::router)(x);
  // Shares that are to add up to 1 are the softmax of the chosen scores alone.
  const ValuesAndIndices best =
      topk(s.normalizes_shares ? scores : softmax(scores, -1), s.chosen_experts);
  const Tensor shares = s.normalizes_shares ? softmax(best.values, -1) : best.values;
  const auto project = [&](Part part, const Tensor& rows) {
    return parts.at(part).by_experts(rows, best.indices);
  };
  const Tensor shared = x.unsqueeze(2);
  const Tensor gate = project(Part::gate, shared);
  const Tensor hidden = s.activation(gate) * project(Part::up, shared);
  return sum(project(Part::down, hidden) * shares.unsqueeze(3), 2);
}

std::vector<Component*> Network::projections() {
  std::vector<Component*> all;
  for (Components& parts : layers_) {
    for (const Part part : projection_order_) all.push_back(&parts.at(part));
  }
  return all;
}

DType Network::cache_dtype() const {
  const auto has_blocks = [](const Components& parts) {
    return std::ranges::any_of(parts, [](const auto& entry) {
      const std::optional<QuantizedTensor> stored = entry.second.weight.quantized();
      return stored && !is_floating_point(stored->data().dtype());
    });
  };
  const DType dtype = outer_.at(Part::tokens).weight.dtype();
  const bool is_rounded = is_narrow_gguf_ || std::ranges::any_of(layers_, has_blocks);
  return dtype == DType::f32 && is_rounded ? DType::f16 : dtype;
}

}  // namespace weft::models::transformer
