#include "networks/bert.h"

#include <weft/ops/attention.h>
#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>

#include "fail.h"

namespace weft::models {
namespace {

/// Checkpoints come with heads for all kinds of task, and old ones with TensorFlow's names.
std::string standard_bert_name(std::string name) {
  if (name.starts_with("bert.")) name.erase(0, 5);
  if (name.ends_with(".gamma")) name.replace(name.size() - 5, 5, "weight");
  if (name.ends_with(".beta")) name.replace(name.size() - 4, 4, "bias");
  const bool is_used =
      (name.starts_with("embeddings.") || name.starts_with("encoder.")) && !name.ends_with("_ids");
  return is_used ? name : "";
}

}  // namespace

Bert::Settings::Settings(const Json& config)
    : vocabulary(config["vocab_size"].integer(1, max_rows, 30522)),
      positions(config["max_position_embeddings"].integer(1, max_rows, 512)),
      types(config["type_vocab_size"].integer(1, max_rows, 2)),
      layers(config["num_hidden_layers"].integer(1, max_layers, 12)),
      width(config["hidden_size"].integer(1, max_width, 768)),
      heads(read_heads(config["num_attention_heads"], width, 12)),
      inner(config["intermediate_size"].integer(1, max_width, 3072)),
      eps(config["layer_norm_eps"].positive(1e-12)),
      activation(read_activation(config["hidden_act"], "gelu")) {
  config.require_off({"is_decoder"});
  const Json kind = config["position_embedding_type"];
  if (kind.text("absolute") != "absolute") kind.refuse_as_unsupported();
}

Bert::Bert(const Json& config, const Source& source, const ModelOptions& options) : s(config) {
  const StateDict weights = source.weights();
  take_weights(*this, renamed(weights, standard_bert_name), source, options);
  for (const char* head : {"classifier.weight", "qa_outputs.weight"}) {
    if (weights.contains(head) && weights.at(head).dim() == 2)
      dropped_labels = weights.at(head).size(0);
  }
}

Tensor Bert::Layer::operator()(Tensor x, const Tensor& mask) const {
  const auto heads = [&](const nn::Linear& of) {
    return of(x).unflatten(-1, {s.heads, s.width / s.heads}).transpose(1, 2);
  };
  const Tensor mixed =
      scaled_dot_product_attention(heads(query), heads(key), heads(value), {.attn_mask = mask});
  x = attention_norm(mix(mixed.transpose(1, 2).flatten(2)) + x);
  return output_norm(down(s.activation(up(x))) + x);
}

Tensor Bert::operator()(const Tensor& ids, const Tensor& is_token, const Tensor& types) const {
  if (ids.dim() != 2 || ids.size(1) > s.positions) {
    fail(ErrorKind::shape, "expected ids of [batch, at most {}], got {}", s.positions,
         to_string(ids.spec()));
  }
  const TensorOptions index = {DType::i64, ids.device()};
  const Tensor type = types_(types.defined() ? types : zeros({1}, index));
  Tensor x = norm_(words_(ids) + type + positions_(arange(ids.size(1), index)));
  const Tensor mask = is_token.defined() ? is_token.unsqueeze(1).unsqueeze(1) : Tensor();
  for (const Layer& layer : layers_) x = layer(x, mask);
  return x;
}

}  // namespace weft::models
