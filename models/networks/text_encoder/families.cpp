#include "networks/text_encoder/families.h"

#include <algorithm>
#include <array>

#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>

namespace weft::models::text_encoder {
namespace {

/// Null stands for none, and a missing key for `fallback`.
std::optional<std::int64_t> read_padding_id(const Json& config, std::int64_t vocabulary,
                                            std::int64_t fallback) {
  const Json id = config["pad_token_id"];
  if (id) return id.integer(0, vocabulary - 1);
  return id.is_missing() && fallback < vocabulary ? std::optional(fallback) : std::nullopt;
}

void skip_padding(Settings& s, const Json& config) {
  if (!s.padding_id) config["pad_token_id"].refuse("and positions count from it");
  s.skips_padding = true;
  if (s.max_length() < 1)
    config["max_position_embeddings"].refuse("which leaves no position after the padding's");
}

/// The keys that BERT shares with RoBERTa and MPNet.
Settings read_like_bert(const Json& config, std::int64_t vocabulary, std::int64_t padding_id) {
  config.require_off({"is_decoder"});
  const Json kind = config["position_embedding_type"];
  if (kind.text("absolute") != "absolute") kind.refuse_as_unsupported();

  const double dropout = read_dropout(config["hidden_dropout_prob"], 0.1);
  LayerSettings layer;
  layer.width = config["hidden_size"].integer(1, max_width, 768);
  layer.heads = read_heads(config["num_attention_heads"], layer.width, 12);
  layer.inner = config["intermediate_size"].integer(1, max_width, 3072);
  layer.activation = read_activation(config["hidden_act"], "gelu");
  layer.norm.eps = config["layer_norm_eps"].positive(1e-12);
  layer.dropout = {.attention_weights = read_dropout(config["attention_probs_dropout_prob"], 0.1),
                   .attention_output = dropout,
                   .mlp_output = dropout};

  Settings s;
  s.vocabulary = config["vocab_size"].integer(1, max_rows, vocabulary);
  s.positions = config["max_position_embeddings"].integer(1, max_rows, 512);
  s.types = config["type_vocab_size"].integer(1, max_rows, 2);
  s.padding_id = read_padding_id(config, s.vocabulary, padding_id);
  s.embedding_dropout = dropout;
  s.layers.assign(config["num_hidden_layers"].integer(1, max_layers, 12), layer);
  s.head_activation = [](const Tensor& x) { return tanh(x); };
  s.text_dropout = s.token_dropout = read_dropout(config["classifier_dropout"], dropout);
  return s;
}

Settings read_bert(const Json& config) { return read_like_bert(config, 30522, 0); }

template <std::int64_t Vocabulary>
Settings read_roberta(const Json& config) {
  Settings s = read_like_bert(config, Vocabulary, 1);
  skip_padding(s, config);
  return s;
}

Settings read_mpnet(const Json& config) {
  Settings s = read_like_bert(config, 30527, 1);
  // transformers uses this id and this many buckets, whatever the config says.
  s.padding_id = 1;
  skip_padding(s, config);
  const Json buckets = config["relative_attention_num_buckets"];
  s.buckets = buckets.integer(1, max_width, 32);
  if (s.buckets != 32) buckets.refuse_as_unsupported();
  return s;
}

Settings read_distilbert(const Json& config) {
  const double dropout = read_dropout(config["dropout"], 0.1);
  LayerSettings layer;
  layer.width = config["dim"].integer(1, max_width, 768);
  layer.heads = read_heads(config["n_heads"], layer.width, 12);
  layer.inner = config["hidden_dim"].integer(1, max_width, 3072);
  layer.activation = read_activation(config["activation"], "gelu");
  layer.norm.eps = 1e-12;
  layer.dropout = {.attention_weights = read_dropout(config["attention_dropout"], 0.1),
                   .mlp_output = dropout};

  Settings s;
  s.vocabulary = config["vocab_size"].integer(1, max_rows, 30522);
  s.positions = config["max_position_embeddings"].integer(1, max_rows, 512);
  s.padding_id = read_padding_id(config, s.vocabulary, 0);
  s.embedding_dropout = s.token_dropout = dropout;
  s.layers.assign(config["n_layers"].integer(1, max_layers, 6), layer);
  s.head_activation = relu;
  s.text_dropout = read_dropout(config["seq_classif_dropout"], 0.2);
  s.span_dropout = read_dropout(config["qa_dropout"], 0.1);
  return s;
}

/// Newer configs have `rope_parameters` for each type of layer, and older ones a key of their own.
double read_modernbert_base(const Json& config, bool is_local) {
  const Json rope = config["rope_parameters"][is_local ? "sliding_attention" : "full_attention"];
  if (rope["rope_type"].text("default") != "default") rope["rope_type"].refuse_as_unsupported();
  return rope["rope_theta"]
      .or_else(config[is_local ? "local_rope_theta" : "global_rope_theta"])
      .positive(is_local ? 10'000 : 160'000);
}

/// For each layer, whether its attention is limited to a window.
std::vector<bool> read_local_layers(const Json& config) {
  const std::int64_t count = config["num_hidden_layers"].integer(1, max_layers, 22);
  const Json types = config["layer_types"];
  std::vector<bool> is_local;
  for (const Json& type : types.items()) {
    is_local.push_back(type.text() == "sliding_attention");
    if (!is_local.back() && type.text() != "full_attention") type.refuse_as_unsupported();
  }
  if (types && std::ssize(is_local) != count)
    types.refuse("and should have an item for each layer");
  const std::int64_t period = config["global_attn_every_n_layers"].integer(1, max_rows, 3);
  for (std::int64_t i = std::ssize(is_local); i < count; ++i) is_local.push_back(i % period != 0);
  return is_local;
}

Settings read_modernbert(const Json& config) {
  config.require_off({"rope_scaling", "is_causal"});
  const double attention_dropout = read_dropout(config["attention_dropout"], 0);
  const bool attention_has_bias = config["attention_bias"].flag(false);
  LayerSettings layer;
  layer.width = config["hidden_size"].integer(1, max_width, 768);
  layer.heads = read_heads(config["num_attention_heads"], layer.width, 12);
  if (layer.width / layer.heads % 2 != 0)
    config["num_attention_heads"].refuse("and should leave a head an even number of features");
  layer.inner = config["intermediate_size"].integer(1, max_width, 1152);
  layer.activation = read_activation(config["hidden_activation"], "gelu");
  layer.norm = {.eps = config["norm_eps"].positive(1e-5),
                .has_bias = config["norm_bias"].flag(false)};
  layer.is_pre_norm = true;
  layer.biases = {.query = attention_has_bias,
                  .attention_output = attention_has_bias,
                  .mlp = config["mlp_bias"].flag(false)};
  layer.dropout = {.attention_weights = attention_dropout,
                   .attention_output = attention_dropout,
                   .activation = read_dropout(config["mlp_dropout"], 0)};

  Settings s;
  s.vocabulary = config["vocab_size"].integer(1, max_rows, 50368);
  s.positions = config["max_position_embeddings"].integer(1, max_rows, 8192);
  s.padding_id = read_padding_id(config, s.vocabulary, 50283);
  s.embedding_dropout = read_dropout(config["embedding_dropout"], 0);
  const std::int64_t window = config["local_attention"].integer(0, max_rows, 128) / 2;
  for (const bool is_local : read_local_layers(config)) {
    layer.window = is_local ? std::optional(window) : std::nullopt;
    layer.rotary_base = read_modernbert_base(config, is_local);
    s.layers.push_back(layer);
  }
  s.head_activation = read_activation(config["classifier_activation"], "gelu");
  s.head_has_bias = config["classifier_bias"].flag(false);
  const Json pooling = config["classifier_pooling"];
  s.head_takes_mean = pooling.text("cls") == "mean";
  if (!s.head_takes_mean && pooling.text("cls") != "cls") pooling.refuse_as_unsupported();
  s.text_dropout = s.token_dropout = s.span_dropout = read_dropout(config["classifier_dropout"], 0);
  return s;
}

constexpr BodyNames bert_body = {.types = "embeddings.token_type_embeddings"};
constexpr MlpNames bert_mlp = {
    .norm = "output.LayerNorm", .up = "intermediate.dense", .down = "output.dense"};
constexpr LayerNames bert_layer = {.attention = {.norm = "attention.output.LayerNorm",
                                                 .query = "attention.self.query",
                                                 .key = "attention.self.key",
                                                 .value = "attention.self.value",
                                                 .output = "attention.output.dense"},
                                   .mlp = bert_mlp};
constexpr HeadNames roberta_head = {
    .dense = "classifier.dense", .output = "classifier.out_proj", .drops_input = true};
constexpr HeadNames modernbert_head = {.dense = "head.dense", .norm = "head.norm"};

constexpr std::array<Family, 6> families = {{
    {.model_type = "bert",
     .class_name = "Bert",
     .body = "bert",
     .read = read_bert,
     .names = bert_body,
     .layer = bert_layer,
     .text_head = {.dense = "bert.pooler.dense"}},
    {.model_type = "roberta",
     .class_name = "Roberta",
     .body = "roberta",
     .read = read_roberta<50265>,
     .names = bert_body,
     .layer = bert_layer,
     .text_head = roberta_head},
    {.model_type = "xlm-roberta",
     .class_name = "XLMRoberta",
     .body = "roberta",
     .read = read_roberta<30522>,
     .names = bert_body,
     .layer = bert_layer,
     .text_head = roberta_head},
    {.model_type = "distilbert",
     .class_name = "DistilBert",
     .body = "distilbert",
     .read = read_distilbert,
     .names = {.layers = "transformer.layer"},
     .layer = {.attention = {.norm = "sa_layer_norm",
                             .query = "attention.q_lin",
                             .key = "attention.k_lin",
                             .value = "attention.v_lin",
                             .output = "attention.out_lin"},
               .mlp = {.norm = "output_layer_norm", .up = "ffn.lin1", .down = "ffn.lin2"}},
     .text_head = {.dense = "pre_classifier"}},
    {.model_type = "mpnet",
     .class_name = "MPNet",
     .body = "mpnet",
     .read = read_mpnet,
     .names = {.relative_bias = "encoder.relative_attention_bias"},
     .layer = {.attention = {.norm = "attention.LayerNorm",
                             .query = "attention.attn.q",
                             .key = "attention.attn.k",
                             .value = "attention.attn.v",
                             .output = "attention.attn.o"},
               .mlp = bert_mlp},
     .text_head = roberta_head},
    {.model_type = "modernbert",
     .class_name = "ModernBert",
     .body = "model",
     .read = read_modernbert,
     .names = {.tokens = "embeddings.tok_embeddings",
               .positions = {},
               .embedding_norm = "embeddings.norm",
               .layers = "layers",
               .final_norm = "final_norm"},
     .layer =
         {.attention = {.norm = "attn_norm", .query_key_value = "attn.Wqkv", .output = "attn.Wo"},
          .mlp = {.norm = "mlp_norm", .gate_up = "mlp.Wi", .down = "mlp.Wo"}},
     .skips_first_norm = true,
     .text_head = modernbert_head,
     .token_head = modernbert_head,
     .span_head = modernbert_head},
}};

}  // namespace

const Family* find_family(std::string_view model_type) {
  const auto* const found = std::ranges::find(families, model_type, &Family::model_type);
  return found == families.end() ? nullptr : found;
}

std::vector<std::string_view> all_model_types() {
  std::vector<std::string_view> types;
  types.reserve(families.size());
  for (const Family& family : families) types.push_back(family.model_type);
  return types;
}

}  // namespace weft::models::text_encoder
