// GPT-2: learned positions, layer norms, and matrices that are stored as [in, out].

#include <cmath>

#include <weft/nn/init.h>
#include <weft/nn/normalization.h>
#include <weft/ops/elementwise.h>

#include "networks/language_model.h"

namespace weft::models {
namespace {

struct Gpt2Settings : LanguageModel::Sizes {
  explicit Gpt2Settings(const Json& config) : Sizes{} {
    vocabulary = config["vocab_size"].integer(1, max_rows, 50257);
    // As in transformers, the names that other architectures use win over GPT-2's own.
    const auto either = [&](const char* own, const char* alias) {
      return config[alias] ? config[alias] : config[own];
    };
    context = either("n_positions", "max_position_embeddings").integer(1, max_rows, 1024);
    layers = either("n_layer", "num_hidden_layers").integer(1, max_layers, 12);
    width = either("n_embd", "hidden_size").integer(1, max_width, 768);
    shared_heads = read_heads(either("n_head", "num_attention_heads"), width, 12);
    head_features = width / shared_heads;
    inner = config["n_inner"].integer(1, max_width, 4 * width);
    eps = config["layer_norm_epsilon"].positive(1e-5);
    activation = read_activation(config["activation_function"], "gelu_new");
    scale = config["scale_attn_weights"].flag(true) ? 1 / std::sqrt(head_features) : 1;
    scales_by_layer = config["scale_attn_by_inverse_layer_idx"].flag(false);
  }

  Projection projection(std::int64_t in, std::int64_t out) const {
    return {in, out, true, Projection::Order::in_out};
  }
  nn::LayerNorm norm() const { return nn::LayerNorm(width, {.eps = eps}); }

  std::int64_t inner;
  double eps;
  Activation activation;
  double scale;
  bool scales_by_layer;
};

struct Gpt2Block : nn::Module {
  Gpt2Block(const Gpt2Settings& settings, std::int64_t position) : s(settings), layer(position) {}

  Tensor operator()(Tensor x, const Context& context) const {
    const Tensors parts = split_heads(attention_in(attention_norm(x)), s.head_features).chunk(3, 1);
    const double scale = s.scales_by_layer ? s.scale / static_cast<double>(layer + 1) : s.scale;
    x = x + attention_out(context.attend({layer}, parts[0], parts[1], parts[2], scale));
    return x + down(s.activation(up(mlp_norm(x))));
  }

  Gpt2Settings s;
  std::int64_t layer;
  nn::LayerNorm attention_norm = add("ln_1", s.norm());
  nn::Module attention = add("attn", nn::Module());
  Projection attention_in = attention.add("c_attn", s.projection(s.width, 3 * s.width));
  Projection attention_out = attention.add("c_proj", s.projection(s.width, s.width));
  nn::LayerNorm mlp_norm = add("ln_2", s.norm());
  nn::Module mlp = add("mlp", nn::Module());
  Projection up = mlp.add("c_fc", s.projection(s.width, s.inner));
  Projection down = mlp.add("c_proj", s.projection(s.inner, s.width));
};

struct Gpt2 : LanguageModel {
  explicit Gpt2(const Gpt2Settings& settings) : LanguageModel(settings), s(settings) {}

  Tensor states(const Tensor& ids, const Context& context) const override {
    Tensor x = tokens(ids) + positions(context.positions);
    for (const Gpt2Block& block : blocks) x = block(x, context);
    return norm(x);
  }

  std::vector<Projection> projections() const override {
    std::vector<Projection> all;
    for (const Gpt2Block& block : blocks) {
      for (const Projection& each : {block.attention_in, block.attention_out, block.up, block.down})
        all.push_back(each);
    }
    return all;
  }

  Gpt2Settings s;
  nn::Module body = add("transformer", nn::Module());
  nn::Embedding tokens = body.add("wte", nn::Embedding(s.vocabulary, s.width));
  nn::Embedding positions = body.add("wpe", nn::Embedding(s.context, s.width));
  nn::ModuleList<Gpt2Block> blocks = body.add(
      "h",
      nn::ModuleList<Gpt2Block>(s.layers, [&](std::int64_t layer) { return Gpt2Block(s, layer); }));
  nn::LayerNorm norm = body.add("ln_f", s.norm());
};

/// Old checkpoints hold the causal mask.
std::string standard_gpt2_name(const std::string& name) {
  if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) return {};
  return name_in_model(name, "transformer.", {"wte", "wpe", "h", "ln_f"}, "lm_head.");
}

}  // namespace

std::shared_ptr<LanguageModel> load_gpt2(const Json& config, const Source& source,
                                         const ModelOptions& options) {
  const nn::NoInit no_init;
  const auto model = std::make_shared<Gpt2>(Gpt2Settings(config));
  model->finish(model->tokens, "transformer.wte.weight", config["tie_word_embeddings"].flag(true),
                renamed(source.weights(), standard_gpt2_name), source, options);
  return model;
}

}  // namespace weft::models
