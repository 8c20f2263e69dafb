// The Llama family: rotary positions, RMS norms, a gated MLP, and groups of queries that share keys
// and values. Qwen2 adds biases to its queries, keys and values.

#include <cmath>

#include <weft/nn/init.h>
#include <weft/nn/normalization.h>
#include <weft/ops/creation.h>
#include <weft/ops/decoding.h>
#include <weft/ops/elementwise.h>

#include "networks/language_model.h"
#include "networks/rope.h"

namespace weft::models {
namespace {

struct LlamaSettings : LanguageModel::Sizes {
  explicit LlamaSettings(const Json& config) : Sizes{} {
    const std::string type = config["model_type"].text();
    config.require_off({"use_sliding_window", "rope_interleaved"});
    if (type == "llama") config.require_off({"sliding_window"});
    for (const Json& kind : config["layer_types"].items()) {
      if (kind.text() != "full_attention") kind.refuse_as_unsupported();
    }
    vocabulary = config["vocab_size"].integer(1, max_rows);
    layers = config["num_hidden_layers"].integer(1, max_layers);
    width = config["hidden_size"].integer(1, max_width);
    inner = config["intermediate_size"].integer(1, max_width);
    heads = config["num_attention_heads"].integer(1, max_width);
    shared_heads = read_heads(config["num_key_value_heads"], heads, heads);
    head_features = config["head_dim"].integer(2, max_width, width / heads);
    if (head_features % 2 != 0 || head_features == 0)
      config["head_dim"].refuse("and a head needs pairs of features");
    eps = config["rms_norm_eps"].positive(1e-6);
    activation = read_activation(config["hidden_act"], "silu");
    has_output_bias = type == "llama" && config["attention_bias"].flag(false);
    has_input_bias = type == "qwen2" || has_output_bias;
    has_mlp_bias = type == "llama" && config["mlp_bias"].flag(false);

    const Rope rope(config, head_features,
                    config["max_position_embeddings"].integer(1, max_rows, 2048));
    context = rope.context;
    // Within its window, Mistral attends to everything.
    if (type == "mistral")
      context = std::min(context, config["sliding_window"].integer(1, max_rows, context));
    scale = rope.score_scale / std::sqrt(head_features);
    frequencies = tensor(rope.frequencies);
  }

  nn::RMSNorm norm() const { return nn::RMSNorm(width, {.eps = eps}); }

  std::int64_t inner, heads;
  double eps, scale;
  Activation activation;
  bool has_input_bias, has_output_bias, has_mlp_bias;
  Tensor frequencies;
};

struct LlamaBlock : nn::Module {
  LlamaBlock(LlamaSettings settings, std::int64_t position)
      : s(std::move(settings)), layer(position) {}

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
  std::int64_t layer;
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
    // The frequencies are no buffer of the module, since they must stay f32 when that is converted.
    const RotaryOptions rotary = {.frequencies = s.frequencies.to(ids.device())};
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

/// Old checkpoints hold the frequencies, and those of the bare model lack the prefix.
std::string standard_llama_name(const std::string& name) {
  if (name.ends_with("rotary_emb.inv_freq")) return {};
  return name.starts_with("model.") || name.starts_with("lm_head.") ? name : "model." + name;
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
