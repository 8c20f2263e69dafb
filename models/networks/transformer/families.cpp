#include "networks/transformer/families.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft::models::transformer {
namespace {

constexpr NamedPart gpt2_layer[] = {{Part::attention_norm, "ln_1"},
                                    {Part::query_key_value, "attn.c_attn"},
                                    {Part::attention_output, "attn.c_proj"},
                                    {Part::mlp_norm, "ln_2"},
                                    {Part::up, "mlp.c_fc"},
                                    {Part::down, "mlp.c_proj"}};

constexpr NamedPart split_attention[] = {{Part::query, "self_attn.q_proj"},
                                         {Part::key, "self_attn.k_proj"},
                                         {Part::value, "self_attn.v_proj"},
                                         {Part::attention_output, "self_attn.o_proj"}};
constexpr NamedPart fused_attention[] = {{Part::attention_output, "self_attn.o_proj"},
                                         {Part::query_key_value, "self_attn.qkv_proj"}};
constexpr NamedPart head_norms[] = {{Part::query_norm, "self_attn.q_norm"},
                                    {Part::key_norm, "self_attn.k_norm"}};

constexpr NamedPart gated_mlp[] = {
    {Part::gate, "mlp.gate_proj"}, {Part::up, "mlp.up_proj"}, {Part::down, "mlp.down_proj"}};
constexpr NamedPart fused_mlp[] = {{Part::gate_up, "mlp.gate_up_proj"},
                                   {Part::down, "mlp.down_proj"}};
constexpr NamedPart expert_mlp[] = {{Part::gate, "mlp.experts.gate_proj"},
                                    {Part::up, "mlp.experts.up_proj"},
                                    {Part::down, "mlp.experts.down_proj"},
                                    {Part::router, "mlp.gate"}};

constexpr NamedPart two_norms[] = {{Part::attention_norm, "input_layernorm"},
                                   {Part::mlp_norm, "post_attention_layernorm"}};
constexpr NamedPart four_norms[] = {{Part::attention_norm, "input_layernorm"},
                                    {Part::after_attention_norm, "post_attention_layernorm"},
                                    {Part::mlp_norm, "pre_feedforward_layernorm"},
                                    {Part::after_mlp_norm, "post_feedforward_layernorm"}};

constexpr Family family_table[] = {
    {.model_type = "gpt2",
     .architecture = "gpt2",
     .names = {"transformer", "wte", "wpe", "h", "ln_f"},
     .layer = {gpt2_layer},
     .config = R"({"vocab_size": 50257, "n_embd": 768, "n_inner": null, "n_layer": 12, "n_head": 12,
         "n_positions": 1024, "hidden_size": null, "num_hidden_layers": null,
         "num_attention_heads": null, "max_position_embeddings": null, "layer_norm_epsilon": 1e-5,
         "activation_function": "gelu_new", "tie_word_embeddings": true,
         "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false})",
     .biases = {true, true, true},
     .has_layer_norms = true,
     .is_transposed = true},
    {.model_type = "llama",
     .architecture = "llama",
     .layer = {split_attention, gated_mlp, two_norms},
     .config = R"({"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": null,
         "head_dim": null, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "attention_bias": false, "mlp_bias": false})",
     .is_interleaved_in_gguf = true},
    {.model_type = "mistral",
     .architecture = "llama",
     .layer = {split_attention, gated_mlp, two_norms},
     .config = R"({"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
         "head_dim": null, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "sliding_window": 4096})",
     .is_interleaved_in_gguf = true},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .layer = {split_attention, gated_mlp, two_norms},
     .config = R"({"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
         "head_dim": null, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28})",
     .biases = {.attention_input = true}},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .layer = {split_attention, head_norms, gated_mlp, two_norms},
     .config = R"({"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
         "head_dim": 128, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "attention_bias": false, "use_sliding_window": false, "sliding_window": 4096,
         "max_window_layers": 28})"},
    {.model_type = "qwen3_moe",
     .architecture = "qwen3moe",
     .layer = {split_attention, head_norms, expert_mlp, two_norms},
     .config = R"({"vocab_size": 151936, "hidden_size": 2048, "moe_intermediate_size": 768,
         "num_hidden_layers": 24, "num_attention_heads": 32, "num_key_value_heads": 4,
         "head_dim": null, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "attention_bias": false, "use_sliding_window": false, "sliding_window": 4096,
         "num_experts": 128, "num_local_experts": null, "num_experts_per_tok": 8,
         "norm_topk_prob": false})"},
    {.model_type = "gemma2",
     .architecture = "gemma2",
     .layer = {split_attention, gated_mlp, four_norms},
     .config = R"({"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216,
         "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
         "head_dim": 256, "max_position_embeddings": 8192, "rms_norm_eps": 1e-6,
         "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "rope_theta": 1e4,
         "attention_bias": false, "query_pre_attn_scalar": 256, "sliding_window": 4096,
         "sliding_window_pattern": 2, "attn_logit_softcapping": 50,
         "final_logit_softcapping": 30})",
     .norms_add_one = true,
     .scales_embeddings = true,
     .layers_with_other_scale = 46},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .layer = {split_attention, head_norms, gated_mlp, four_norms},
     .config = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
         "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
         "head_dim": 256, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
         "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "rope_theta": 1e6,
         "rope_local_base_freq": 1e4, "attention_bias": false, "query_pre_attn_scalar": 256,
         "sliding_window": 4096, "sliding_window_pattern": 6, "final_logit_softcapping": null})",
     .norms_add_one = true,
     .scales_embeddings = true,
     .layers_with_other_scale = 62},
    {.model_type = "phi3",
     .architecture = "phi3",
     .layer = {fused_attention, fused_mlp, two_norms},
     .config = R"({"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": null,
         "head_dim": null, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "original_max_position_embeddings": 4096, "partial_rotary_factor": 1,
         "sliding_window": null})"},
};

}  // namespace

Json Family::defaults() const {
  return Json::parse(config, fmt::format("the defaults of {}", model_type));
}

bool Family::has(Part part) const {
  return std::ranges::any_of(layer, [&](std::span<const NamedPart> group) {
    return std::ranges::count(group, part, &NamedPart::part) > 0;
  });
}

std::span<const Family> all_families() { return family_table; }

}  // namespace weft::models::transformer
