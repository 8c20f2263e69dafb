#include "seq2seq/families.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace weft::models::seq2seq {
namespace {

/// T5 has no table of positions to limit a text, but its bias grows with the square of the length.
constexpr std::int64_t t5_max_length = 4096;

constexpr AttentionNames t5_attention = {"layer.0.layer_norm",
                                         "layer.0.SelfAttention.q",
                                         "layer.0.SelfAttention.k",
                                         "layer.0.SelfAttention.v",
                                         {},
                                         "layer.0.SelfAttention.o"};
constexpr AttentionNames t5_cross_attention = {"layer.1.layer_norm",
                                               "layer.1.EncDecAttention.q",
                                               "layer.1.EncDecAttention.k",
                                               "layer.1.EncDecAttention.v",
                                               {},
                                               "layer.1.EncDecAttention.o"};

constexpr StackNames t5_stack(const AttentionNames& cross_attention, const MlpNames& mlp) {
  return {.layers = "block",
          .layer = {t5_attention, cross_attention, mlp},
          .relative_bias = "block.0.layer.0.SelfAttention.relative_attention_bias",
          .final_norm = "final_layer_norm"};
}

constexpr StackNames t5_encoder = t5_stack({}, {.norm = "layer.1.layer_norm",
                                                .up = "layer.1.DenseReluDense.wi",
                                                .down = "layer.1.DenseReluDense.wo"});
constexpr StackNames t5_decoder =
    t5_stack(t5_cross_attention, {.norm = "layer.2.layer_norm",
                                  .up = "layer.2.DenseReluDense.wi",
                                  .down = "layer.2.DenseReluDense.wo"});

constexpr AttentionNames bart_attention = {
    "self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", {},
    "self_attn.out_proj"};
constexpr AttentionNames bart_cross_attention = {"encoder_attn_layer_norm",
                                                 "encoder_attn.q_proj",
                                                 "encoder_attn.k_proj",
                                                 "encoder_attn.v_proj",
                                                 {},
                                                 "encoder_attn.out_proj"};

constexpr StackNames bart_stack(const AttentionNames& cross_attention,
                                std::string_view embedding_norm, std::string_view final_norm) {
  constexpr MlpNames mlp = {.norm = "final_layer_norm", .up = "fc1", .down = "fc2"};
  return {.layers = "layers",
          .layer = {bart_attention, cross_attention, mlp},
          .positions = "embed_positions",
          .embedding_norm = embedding_norm,
          .final_norm = final_norm};
}

bool is_mt5(const Json& config) { return config["model_type"].text() == "mt5"; }

/// The name of an activation, perhaps after "gated-".
std::string t5_feed_forward(const Json& config) {
  return config["feed_forward_proj"].text(is_mt5(config) ? "gated-gelu" : "relu");
}

bool is_t5_gated(const Json& config) {
  return config["is_gated_act"].flag(t5_feed_forward(config).starts_with("gated-"));
}

Activation t5_activation(const Json& config) {
  std::string name = t5_feed_forward(config);
  if (name == "gated-gelu") name = "gelu_new";
  if (name.starts_with("gated-")) name.erase(0, name.find('-') + 1);
  if (!config["dense_act_fn"] && name != "relu" && name != "gelu" && name != "gelu_new" &&
      name != "silu") {
    config["feed_forward_proj"].refuse_as_unsupported();
  }
  return read_activation(config["dense_act_fn"], name);
}

void read_tokens_of(const Json& config, Settings& s, std::int64_t vocabulary, std::int64_t start,
                    std::int64_t pad) {
  s.vocabulary = config["vocab_size"].integer(1, max_rows, vocabulary);
  s.start_token = config["decoder_start_token_id"].integer(0, s.vocabulary - 1, start);
  s.pad_token = config["pad_token_id"].integer(0, s.vocabulary - 1, pad);
}

Settings read_t5(const Json& config) {
  const bool is_multilingual = is_mt5(config);
  const double p = read_dropout(config["dropout_rate"], 0.1);
  Settings s;
  read_tokens_of(config, s, is_multilingual ? 250112 : 32128, 0, 0);
  StackSettings& stack = s.encoder;
  stack.layers = config["num_layers"].integer(1, max_layers, is_multilingual ? 8 : 6);
  stack.layer.width = config["d_model"].integer(1, max_width, 512);
  stack.layer.heads = config["num_heads"].integer(1, max_layers, is_multilingual ? 6 : 8);
  stack.layer.head_features = config["d_kv"].integer(1, max_layers, 64);
  stack.layer.inner = config["d_ff"].integer(1, max_width, is_multilingual ? 1024 : 2048);
  stack.layer.activation = t5_activation(config);
  stack.layer.norm = {.is_rms = true, .eps = config["layer_norm_epsilon"].positive(1e-6)};
  stack.layer.is_pre_norm = true;
  stack.layer.biases = LayerBiases::none();
  stack.layer.dropout = {p, p, p, p};
  stack.layer.scale = 1;
  stack.max_length = t5_max_length;
  stack.relative_buckets = config["relative_attention_num_buckets"].integer(4, max_layers, 32);
  stack.relative_distance = config["relative_attention_max_distance"].integer(
      stack.relative_buckets / 2 + 1, max_width, 128);
  stack.embedding_dropout = p;
  stack.final_dropout = p;
  s.decoder = stack;
  s.decoder.layers = config["num_decoder_layers"].integer(1, max_layers, stack.layers);
  s.decoder.layer.is_causal = true;
  s.must_have_own_head = !config["tie_word_embeddings"].flag(true);
  if (!is_multilingual && config["scale_decoder_outputs"].flag(!s.must_have_own_head))
    s.output_scale = 1 / std::sqrt(stack.layer.width);
  return s;
}

/// The defaults in which BART and Whisper differ.
struct BartDefaults {
  std::int64_t width;
  std::int64_t layers;
  std::int64_t heads;
  double dropout;
};

/// `side` is "encoder" or "decoder".
StackSettings read_bart_stack(const Json& config, const std::string& side,
                              const BartDefaults& defaults) {
  const double p = read_dropout(config["dropout"], defaults.dropout);
  StackSettings stack;
  stack.layers = config[side + "_layers"].integer(1, max_layers, defaults.layers);
  LayerSettings& layer = stack.layer;
  layer.width = config["d_model"].integer(1, max_width, defaults.width);
  layer.heads = read_heads(config[side + "_attention_heads"], layer.width, defaults.heads);
  layer.head_features = layer.width / layer.heads;
  layer.inner = config[side + "_ffn_dim"].integer(1, max_width, 4 * defaults.width);
  layer.activation = read_activation(config["activation_function"], "gelu");
  layer.dropout = {read_dropout(config["attention_dropout"], 0), p,
                   read_dropout(config["activation_dropout"], 0), p};
  layer.is_causal = side == "decoder";
  stack.embedding_dropout = p;
  stack.layerdrop = read_dropout(config[side + "_layerdrop"], 0);
  return stack;
}

Settings read_bart(const Json& config) {
  // Old configs chose other architectures by these.
  config.require_off({"normalize_before", "add_final_layer_norm", "static_position_embeddings"});
  if (!config["tie_word_embeddings"].flag(true))
    config["tie_word_embeddings"].refuse_as_unsupported();
  constexpr BartDefaults defaults = {1024, 12, 16, 0.1};
  Settings s = {read_bart_stack(config, "encoder", defaults),
                read_bart_stack(config, "decoder", defaults)};
  read_tokens_of(config, s, 50265, 2, 1);
  for (StackSettings* stack : {&s.encoder, &s.decoder}) {
    stack->max_length = config["max_position_embeddings"].integer(1, max_rows, 1024);
    stack->position_offset = 2;
  }
  if (config["scale_embedding"].flag(false)) s.embedding_scale = std::sqrt(s.encoder.layer.width);
  return s;
}

Settings read_whisper(const Json& config) {
  constexpr BartDefaults defaults = {384, 4, 6, 0};
  Settings s = {read_bart_stack(config, "encoder", defaults),
                read_bart_stack(config, "decoder", defaults)};
  read_tokens_of(config, s, 51865, 50257, 50256);
  for (StackSettings* stack : {&s.encoder, &s.decoder}) {
    stack->layer.is_pre_norm = true;
    stack->layer.biases.key = false;
  }
  s.encoder.max_length = config["max_source_positions"].integer(1, max_width, 1500);
  s.decoder.max_length = config["max_target_positions"].integer(8, max_width, 448);
  s.mel_bands = config["num_mel_bins"].integer(1, max_layers, 80);
  s.must_have_own_head = !config["tie_word_embeddings"].flag(true);
  return s;
}

constexpr Family encoder_decoders[] = {
    {"t5", "T5ForConditionalGeneration", "", "shared", "lm_head", "", t5_encoder, t5_decoder,
     read_t5},
    {"mt5", "MT5ForConditionalGeneration", "", "shared", "lm_head", "", t5_encoder, t5_decoder,
     read_t5},
    {"bart", "BartForConditionalGeneration", "model.", "shared", "lm_head", "final_logits_bias",
     bart_stack({}, "layernorm_embedding", ""),
     bart_stack(bart_cross_attention, "layernorm_embedding", ""), read_bart},
    {"whisper", "WhisperForConditionalGeneration", "model.", "decoder.embed_tokens", "proj_out", "",
     bart_stack({}, "", "layer_norm"), bart_stack(bart_cross_attention, "", "layer_norm"),
     read_whisper},
};

}  // namespace

Family family_of(const Json& config) {
  const Family* row =
      std::ranges::find(encoder_decoders, config["model_type"].text(), &Family::model_type);
  if (row == std::end(encoder_decoders)) config["model_type"].refuse_as_unsupported();
  Family family = *row;
  if (family.read_settings == read_t5 && is_t5_gated(config)) {
    family.encoder.layer.mlp.gate = "layer.1.DenseReluDense.wi_0";
    family.encoder.layer.mlp.up = "layer.1.DenseReluDense.wi_1";
    family.decoder.layer.mlp.gate = "layer.2.DenseReluDense.wi_0";
    family.decoder.layer.mlp.up = "layer.2.DenseReluDense.wi_1";
  }
  return family;
}

}  // namespace weft::models::seq2seq
