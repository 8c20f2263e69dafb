#include <weft/models/transformer_layer.h>

#include <cmath>

#include <weft/nn/normalization.h>
#include <weft/ops.h>

#include "blocks/self_attention.h"
#include "blocks/winograd_linear.h"
#include "fail.h"

namespace weft::models {
namespace {

/// The settings with their defaults filled in.
LayerSettings completed(LayerSettings settings) {
  if (settings.width < 1 || settings.heads < 1 || settings.inner < 1 || !settings.activation)
    fail(ErrorKind::argument, "a layer needs a width, heads, an inner width and an activation");
  if (settings.head_features == 0 && settings.width % settings.heads != 0) {
    fail(ErrorKind::argument, "a layer's {} heads do not divide its width of {}", settings.heads,
         settings.width);
  }
  if (settings.window.value_or(0) < 0) fail(ErrorKind::argument, "a layer's window is negative");
  if (settings.head_features == 0) settings.head_features = settings.width / settings.heads;
  if (!settings.scale) settings.scale = 1 / std::sqrt(settings.head_features);
  return settings;
}

std::optional<nn::Linear> add_projection(const nn::Module& layer, std::string_view name,
                                         std::int64_t in, std::int64_t out, bool has_bias) {
  if (name.empty()) return {};
  return add_at(layer, name, nn::Linear(in, out, {.bias = has_bias}));
}

Tensor dropped(const Tensor& x, double probability) {
  return probability > 0 ? dropout(x, probability) : x;
}

}  // namespace

Tensor drop_path(const Tensor& x, double probability) {
  if (probability == 0) return x;
  Tensor kept = dropout(ones({x.size(0)}, {x.dtype(), x.device()}), probability);
  while (kept.dim() < x.dim()) kept = kept.unsqueeze(1);
  return x * kept;
}

nn::Layer make_norm(std::int64_t width, const NormSettings& settings) {
  if (settings.is_rms) return nn::RMSNorm(width, {.eps = settings.eps});
  return nn::LayerNorm(width, {.eps = settings.eps, .bias = settings.has_bias});
}

TransformerLayer::TransformerLayer(const LayerNames& names, const LayerSettings& settings)
    : settings_(completed(settings)),
      attention_(add_attention(names.attention)),
      cross_attention_(names.cross_attention.output.empty()
                           ? std::nullopt
                           : std::optional(add_attention(names.cross_attention))),
      mlp_(add_mlp(names.mlp)) {
  if (cross_attention_ && cross_attention_->query_key_value)
    fail(ErrorKind::argument, "cross-attention needs separate queries, keys and values");
}

TransformerLayer::Residual TransformerLayer::add_residual(std::string_view norm,
                                                          std::string_view layer_scale) const {
  Residual residual;
  if (!norm.empty())
    residual.norm.emplace(add_at(*this, norm, make_norm(settings_.width, settings_.norm)));
  if (!layer_scale.empty())
    residual.layer_scale = add_parameter_at(*this, layer_scale, ones({settings_.width}));
  return residual;
}

TransformerLayer::Attention TransformerLayer::add_attention(const AttentionNames& names) const {
  const bool is_fused = !names.query_key_value.empty();
  if (names.output.empty() || names.query.empty() != is_fused || names.key.empty() != is_fused ||
      names.value.empty() != is_fused) {
    fail(ErrorKind::argument,
         "attention needs the names of its output, and of query, key and value or query_key_value");
  }
  const std::int64_t width = settings_.width;
  const std::int64_t joined = settings_.heads * settings_.head_features;
  const LayerBiases& biases = settings_.biases;
  const auto query = add_projection(*this, names.query, width, joined, biases.query);
  const auto key = add_projection(*this, names.key, width, joined, biases.key);
  const auto value = add_projection(*this, names.value, width, joined, biases.value);
  const auto fused = add_projection(*this, names.query_key_value, width, 3 * joined, biases.query);
  const auto output = add_projection(*this, names.output, joined, width, biases.attention_output);
  const Residual residual = add_residual(names.norm, names.layer_scale);
  return {residual, query, key, value, fused, *output};
}

TransformerLayer::Mlp TransformerLayer::add_mlp(const MlpNames& names) const {
  const bool is_fused = !names.gate_up.empty();
  if (names.down.empty() || names.up.empty() != is_fused || (is_fused && !names.gate.empty()))
    fail(ErrorKind::argument, "a feed-forward block needs the names of down, and of up or gate_up");
  const std::int64_t width = settings_.width;
  const std::int64_t inner = settings_.inner;
  const bool has_bias = settings_.biases.mlp;
  const auto gate = add_projection(*this, names.gate, width, inner, has_bias);
  const auto up = add_projection(*this, names.up, width, inner, has_bias);
  const auto fused = add_projection(*this, names.gate_up, width, 2 * inner, has_bias);
  const auto down = add_projection(*this, names.down, inner, width, has_bias);
  const Residual residual = add_residual(names.norm, names.layer_scale);
  return {residual, gate, up, fused, *down};
}

Tensor TransformerLayer::operator()(const Tensor& x, const LayerInputs& inputs) const {
  return call(x, [&](const Tensor& input) { return forward(input, inputs); });
}

Tensor TransformerLayer::forward(Tensor x, const LayerInputs& inputs) const {
  if (x.dim() != 3 || x.size(2) != settings_.width) {
    fail(ErrorKind::shape, "expected an input of [batch, length, {}], got {}", settings_.width,
         to_string(x.spec()));
  }
  if (inputs.cache && !settings_.is_causal)
    fail(ErrorKind::argument, "only a causal layer can use a KV cache");
  const bool drops = is_training() && !inputs.is_inference && !inputs.cache;
  const LayerDropout p = drops ? settings_.dropout : LayerDropout();
  const auto run_block = [&](const Residual& residual, double dropout_p, const auto& block) {
    const bool is_before = residual.norm && settings_.is_pre_norm;
    Tensor change = dropped(block(is_before ? (*residual.norm)(x) : x), dropout_p);
    if (residual.layer_scale.defined()) change = change * residual.layer_scale;
    x = x + drop_path(change, p.path);
    if (residual.norm && !is_before) x = (*residual.norm)(x);
  };
  run_block(attention_.residual, p.attention_output,
            [&](const Tensor& y) { return self_attention(y, inputs, p.attention_weights); });
  if (cross_attention_) {
    run_block(cross_attention_->residual, p.attention_output,
              [&](const Tensor& y) { return cross_attention(y, inputs, p.attention_weights); });
  }
  run_block(mlp_.residual, p.mlp_output,
            [&](const Tensor& y) { return feed_forward(y, p.activation); });
  return x;
}

Tensor TransformerLayer::split_heads(const Tensor& x) const {
  return x.unflatten(2, {settings_.heads, settings_.head_features}).transpose(1, 2);
}

Tensor TransformerLayer::self_attention(const Tensor& x, const LayerInputs& inputs,
                                        double dropout_p) const {
  const Attention& block = attention_;
  const Tensors three = block.query_key_value
                            ? call_linear(*block.query_key_value, x).chunk(3, 2)
                            : Tensors{call_linear(*block.query, x), call_linear(*block.key, x),
                                      call_linear(*block.value, x)};
  Tensor query = split_heads(three[0]);
  Tensor key = split_heads(three[1]);
  const Tensor value = split_heads(three[2]);
  if (settings_.rotary_base) {
    const Tensor& given = inputs.cache ? inputs.cache->positions() : inputs.positions;
    const Tensor positions =
        given.defined() ? given.unsqueeze(1) : arange(x.size(1), {DType::i64, x.device()});
    query = rotary_embedding(query, positions, {.base = *settings_.rotary_base});
    key = rotary_embedding(key, positions, {.base = *settings_.rotary_base});
  }
  KvAttentionOptions cached = {.scale = settings_.scale, .position_bias = inputs.position_bias};
  if (settings_.window) cached.window = *settings_.window + 1;  // It counts the query's own key.
  const Tensor mixed =
      inputs.cache
          ? inputs.cache->attend(query, key, value, cached)
          : attend_to_self(query, key, value,
                           {inputs.is_token, inputs.segments, inputs.position_bias, dropout_p,
                            *settings_.scale, settings_.is_causal, settings_.window});
  return call_linear(block.output, mixed.transpose(1, 2).flatten(2));
}

Tensors TransformerLayer::project_memory(const Tensor& states) const {
  if (!cross_attention_) fail(ErrorKind::argument, "the layer has no cross-attention");
  return {split_heads(call_linear(*cross_attention_->key, states)),
          split_heads(call_linear(*cross_attention_->value, states))};
}

Tensor TransformerLayer::cross_attention(const Tensor& x, const LayerInputs& inputs,
                                         double dropout_p) const {
  if (!inputs.cache && inputs.memory.size() != 2)
    fail(ErrorKind::argument, "cross-attention needs the keys and values of project_memory");
  const Tensor query = split_heads(call_linear(*cross_attention_->query, x));
  AttentionOptions options = {.dropout_p = dropout_p, .scale = settings_.scale};
  if (inputs.memory_is_token.defined())
    options.attn_mask = inputs.memory_is_token.unsqueeze(1).unsqueeze(1);
  const Tensor mixed = inputs.cache ? inputs.cache->attend_to_memory(query, settings_.scale)
                                    : scaled_dot_product_attention(query, inputs.memory[0],
                                                                   inputs.memory[1], options);
  return call_linear(cross_attention_->output, mixed.transpose(1, 2).flatten(2));
}

Tensor TransformerLayer::feed_forward(const Tensor& x, double dropout_p) const {
  Tensor hidden;
  if (mlp_.gate_up) {
    const Tensors halves = call_linear(*mlp_.gate_up, x).chunk(2, 2);
    hidden = settings_.activation(halves[0]) * halves[1];
  } else if (mlp_.gate) {
    hidden = settings_.activation(call_linear(*mlp_.gate, x)) * call_linear(*mlp_.up, x);
  } else {
    hidden = settings_.activation(call_linear(*mlp_.up, x));
  }
  return call_linear(mlp_.down, dropped(hidden, dropout_p));
}

}  // namespace weft::models
