// The Llama family: rotary positions, RMS norms, a gated MLP, and groups of queries that share keys
// and values. Qwen2 adds biases to its queries, keys and values, and it and Mistral may attend
// within a sliding window.

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <vector>

#include <weft/nn/init.h>
#include <weft/nn/normalization.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>

#include "networks/language_model.h"
#include "networks/rope.h"

namespace weft::models {
namespace {

/// What transformers takes where a config has no such key.
struct LlamaDefaults {
  std::int64_t vocabulary, inner, positions;
  std::optional<std::int64_t> shared_heads;  ///< Without it, each query has its own.
};

LlamaDefaults defaults_of(std::string_view type) {
  if (type == "mistral") return {32000, 14336, 131072, 8};
  if (type == "qwen2") return {151936, 22016, 32768, 32};
  return {32000, 11008, 2048, {}};
}

/// 0 if there is none.
std::int64_t read_window(const Json& config, std::string_view type) {
  if (type == "llama") config.require_off({"sliding_window"});
  if (type == "llama" || (type == "qwen2" && !config["use_sliding_window"].flag(false))) return 0;
  const Json window = config["sliding_window"];
  return window.integer(1, max_rows, window.is_missing() ? 4096 : 0);
}

/// `layer_types` says which layers slide. Without it, all do from `first_sliding` on.
std::vector<AttentionLayer> read_attention_layers(const Json& config, std::int64_t count,
                                                  std::int64_t window, std::int64_t first_sliding) {
  const std::vector<Json> kinds = config["layer_types"].items();
  if (!kinds.empty() && std::ssize(kinds) < count)
    config["layer_types"].refuse(fmt::format("and should name {} layers", count));
  std::vector<AttentionLayer> layers;
  std::int64_t full_count = 0;
  for (std::int64_t layer = 0; layer < count; ++layer) {
    bool slides = window > 0 && layer >= first_sliding;
    if (!kinds.empty()) {
      const Json& kind = kinds[layer];
      slides = kind.text() == "sliding_attention";
      if (!slides && kind.text() != "full_attention") kind.refuse_as_unsupported();
      if (slides && window == 0) kind.refuse("but the config has no sliding window in use");
    }
    layers.push_back(slides ? AttentionLayer{layer - full_count, window}
                            : AttentionLayer{full_count++});
  }
  return layers;
}

struct LlamaSettings : LanguageModel::Sizes {
  explicit LlamaSettings(const Json& config) : Sizes{} {
    const std::string type = config["model_type"].text();
    const LlamaDefaults defaults = defaults_of(type);
    config.require_off({"rope_interleaved"});
    vocabulary = config["vocab_size"].integer(1, max_rows, defaults.vocabulary);
    layers = config["num_hidden_layers"].integer(1, max_layers, 32);
    width = config["hidden_size"].integer(1, max_width, 4096);
    inner = config["intermediate_size"].integer(1, max_width, defaults.inner);
    heads = config["num_attention_heads"].integer(1, max_width, 32);
    const Json shared = config["num_key_value_heads"];
    shared_heads = read_heads(shared, heads,
                              shared.is_missing() ? defaults.shared_heads.value_or(heads) : heads);
    head_features = config["head_dim"].integer(2, max_width, width / heads);
    if (head_features % 2 != 0 || head_features == 0)
      config["head_dim"].refuse("and a head needs pairs of features");
    eps = config["rms_norm_eps"].positive(1e-6);
    activation = read_activation(config["hidden_act"], "silu");
    has_output_bias = type == "llama" && config["attention_bias"].flag(false);
    has_input_bias = type == "qwen2" || has_output_bias;
    has_mlp_bias = type == "llama" && config["mlp_bias"].flag(false);

    window = read_window(config, type);
    attention_layers = read_attention_layers(
        config, layers, window,
        type == "qwen2" && window > 0 ? config["max_window_layers"].integer(0, max_rows, 28) : 0);
    for (const AttentionLayer& layer : attention_layers) sliding_layers += layer.window > 0 ? 1 : 0;

    rope.emplace(config, head_features,
                 config["max_position_embeddings"].integer(1, max_rows, defaults.positions));
    context = rope->context;
    scale = rope->score_scale / std::sqrt(head_features);
  }

  nn::RMSNorm norm() const { return nn::RMSNorm(width, {.eps = eps}); }

  std::int64_t inner, heads;
  double eps, scale;
  Activation activation;
  bool has_input_bias, has_output_bias, has_mlp_bias;
  std::vector<AttentionLayer> attention_layers;
  std::optional<Rope> rope;
};

struct LlamaBlock : nn::Module {
  LlamaBlock(LlamaSettings settings, std::int64_t position)
      : s(std::move(settings)), layer(s.attention_layers[position]) {}

  Tensor operator()(Tensor x, const Context& context, const RotaryOptions& rotary) const {
    Tensor normal = attention_norm(x);
    const auto heads = [&](const Projection& of) {
      return split_heads(of(normal), s.head_features);
    };
    const auto turned = [&](const Projection& of) {
      return rotary_embedding(heads(of), context.positions, rotary);
    };
    x = x + output(context.attend(layer, turned(query), turned(key), heads(value), s.scale));
    normal = mlp_norm(x);
    return x + down(s.activation(gate(normal)) * up(normal));
  }

  Projection to_heads(std::int64_t count) const {
    return {s.width, count * s.head_features, s.has_input_bias};
  }

  LlamaSettings s;
  AttentionLayer layer;
  nn::Module attention = add("self_attn", nn::Module());
  Projection query = attention.add("q_proj", to_heads(s.heads));
  Projection key = attention.add("k_proj", to_heads(s.shared_heads));
  Projection value = attention.add("v_proj", to_heads(s.shared_heads));
  Projection output =
      attention.add("o_proj", Projection(s.heads* s.head_features, s.width, s.has_output_bias));
  nn::Module mlp = add("mlp", nn::Module());
  Projection gate = mlp.add("gate_proj", Projection(s.width, s.inner, s.has_mlp_bias));
  Projection up = mlp.add("up_proj", Projection(s.width, s.inner, s.has_mlp_bias));
  Projection down = mlp.add("down_proj", Projection(s.inner, s.width, s.has_mlp_bias));
  nn::RMSNorm attention_norm = add("input_layernorm", s.norm());
  nn::RMSNorm mlp_norm = add("post_attention_layernorm", s.norm());
};

struct Llama : LanguageModel {
  explicit Llama(const LlamaSettings& settings) : LanguageModel(settings), s(settings) {}

  Tensor states(const Tensor& ids, const Context& context) const override {
    const RotaryOptions rotary = {.frequencies = s.rope->frequencies(context.text_length)};
    Tensor x = tokens(ids);
    for (const LlamaBlock& block : blocks) x = block(x, context, rotary);
    return norm(x);
  }

  std::vector<Projection> projections() const override {
    std::vector<Projection> all;
    for (const LlamaBlock& b : blocks) {
      for (const Projection& each : {b.query, b.key, b.value, b.output, b.gate, b.up, b.down})
        all.push_back(each);
    }
    return all;
  }

  LlamaSettings s;
  nn::Module body = add("model", nn::Module());
  nn::Embedding tokens = body.add("embed_tokens", nn::Embedding(s.vocabulary, s.width));
  nn::ModuleList<LlamaBlock> blocks =
      body.add("layers", nn::ModuleList<LlamaBlock>(
                             s.layers, [&](std::int64_t layer) { return LlamaBlock(s, layer); }));
  nn::RMSNorm norm = body.add("norm", s.norm());
};

/// Old checkpoints hold the frequencies.
std::string standard_llama_name(const std::string& name) {
  if (name.ends_with("rotary_emb.inv_freq")) return {};
  return name_in_model(name, "model.", {"embed_tokens", "layers", "norm"}, "lm_head.");
}

}  // namespace

std::shared_ptr<LanguageModel> load_llama(const Json& config, const Source& source,
                                          const ModelOptions& options) {
  const nn::NoInit no_init;
  const auto model = std::make_shared<Llama>(LlamaSettings(config));
  model->finish(model->tokens, "model.embed_tokens.weight",
                config["tie_word_embeddings"].flag(false),
                renamed(source.weights(), standard_llama_name), source, options);
  return model;
}

}  // namespace weft::models
