#pragma once

#include <weft/nn/containers.h>
#include <weft/nn/linear.h>
#include <weft/nn/normalization.h>

#include <weft/models/loading.h>

namespace weft::models {

/// BERT without its pooler and heads: attention in both directions, with a norm after each sum.
class Bert : public nn::Module {
 public:
  struct Settings {
    explicit Settings(const Json& config);

    nn::LayerNorm norm() const { return nn::LayerNorm(width, {.eps = eps}); }

    std::int64_t vocabulary, positions, types, layers, width, heads, inner;
    double eps;
    Activation activation;
  };

  Bert(const Json& config, const Source& source, const ModelOptions& options);

  /// All three are [batch, length], and the last two may be undefined. `is_token` is bool.
  Tensor operator()(const Tensor& ids, const Tensor& is_token, const Tensor& types) const;

  Device device() const { return words_.weight.device(); }

  const Settings s;
  /// How many outputs the checkpoint's head for classifying has, which is left out. 0 without one.
  std::int64_t dropped_labels = 0;

 private:
  struct Layer : nn::Module {
    explicit Layer(const Settings& settings) : s(settings) {}

    Tensor operator()(Tensor x, const Tensor& mask) const;

    Settings s;
    nn::Module attention = add("attention", nn::Module());
    nn::Module self = attention.add("self", nn::Module());
    nn::Linear query = self.add("query", nn::Linear(s.width, s.width));
    nn::Linear key = self.add("key", nn::Linear(s.width, s.width));
    nn::Linear value = self.add("value", nn::Linear(s.width, s.width));
    nn::Module after_attention = attention.add("output", nn::Module());
    nn::Linear mix = after_attention.add("dense", nn::Linear(s.width, s.width));
    nn::LayerNorm attention_norm = after_attention.add("LayerNorm", s.norm());
    nn::Linear up = add("intermediate", nn::Module()).add("dense", nn::Linear(s.width, s.inner));
    nn::Module output = add("output", nn::Module());
    nn::Linear down = output.add("dense", nn::Linear(s.inner, s.width));
    nn::LayerNorm output_norm = output.add("LayerNorm", s.norm());
  };

  nn::Module embeddings_ = add("embeddings", nn::Module());
  nn::Embedding words_ = embeddings_.add("word_embeddings", nn::Embedding(s.vocabulary, s.width));
  nn::Embedding positions_ =
      embeddings_.add("position_embeddings", nn::Embedding(s.positions, s.width));
  nn::Embedding types_ = embeddings_.add("token_type_embeddings", nn::Embedding(s.types, s.width));
  nn::LayerNorm norm_ = embeddings_.add("LayerNorm", s.norm());
  nn::ModuleList<Layer> layers_ =
      add("encoder", nn::Module()).add("layer", nn::ModuleList<Layer>(s.layers, [&] {
                                         return Layer(s);
                                       }));
};

}  // namespace weft::models
