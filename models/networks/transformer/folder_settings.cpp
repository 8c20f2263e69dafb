// A decoder's settings, from its config.json.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "networks/transformer/settings.h"

namespace weft::models::transformer {
namespace {

/// A config.json as one family reads it: a key that the family lacks counts as absent.
class FamilyConfig {
 public:
  FamilyConfig(Json config, const Family& family)
      : given(std::move(config)), defaults_(family.defaults()) {}

  bool has(std::string_view key) const { return !defaults_[key].is_missing(); }

  /// A setting that families may have under several keys, of which the first wins. Null stands for
  /// the default.
  Json any_of(std::initializer_list<std::string_view> keys) const {
    for (const Json* place : {&given, &defaults_}) {
      for (const std::string_view key : keys) {
        if (has(key) && (*place)[key]) return (*place)[key];
      }
    }
    return has(*keys.begin()) ? given[*keys.begin()] : defaults_[*keys.begin()];
  }
  Json operator[](std::string_view key) const { return any_of({key}); }

  /// A setting for which null stands for none.
  Json nullable(std::string_view key) const {
    return has(key) && !given[key].is_missing() ? given[key] : defaults_[key];
  }

  const Json given;

 private:
  Json defaults_;
};

std::vector<float> read_divisors(const Json& list, std::int64_t pairs) {
  if (!list.is_list() || static_cast<std::int64_t>(list.size()) != pairs)
    list.refuse(fmt::format("and should be a list of {} numbers", pairs));
  std::vector<float> divisors;
  for (const Json& item : list.items()) {
    if (item.positive() > 1e30 || item.positive() < 1e-30) item.refuse("and should fit in f32");
    divisors.push_back(static_cast<float>(item.positive()));
  }
  return divisors;
}

/// Pairs that turn few times within the original length are slowed, and fast ones are not.
std::vector<float> llama3_divisors(const Json& scaling, const RopeSettings& rope) {
  const double factor = scaling["factor"].positive();
  const double low = scaling["low_freq_factor"].positive();
  const double high = scaling["high_freq_factor"].positive();
  if (high < low) scaling["high_freq_factor"].refuse("which is below low_freq_factor");
  std::vector<float> divisors(rope.features / 2);
  for (std::int64_t pair = 0; pair < std::ssize(divisors); ++pair) {
    const double turns = static_cast<double>(rope.original_length) * rope.plain_frequency(pair) /
                         (2 * std::numbers::pi);
    const double share = turns <= low ? 1 : turns >= high ? 0 : (high - turns) / (high - low);
    divisors[pair] = static_cast<float>(1 / std::lerp(1.0, 1 / factor, share));
  }
  return divisors;
}

void read_yarn(const Json& scaling, RopeSettings& rope) {
  const YarnRamp usual;
  rope.yarn = {scaling["beta_fast"].positive(usual.fast_turns),
               scaling["beta_slow"].positive(usual.slow_turns), scaling["truncate"].flag(true)};
  const bool is_ratio = !scaling["mscale"].is_off() && !scaling["mscale_all_dim"].is_off();
  rope.gain = scaling["attention_factor"].positive(
      is_ratio ? yarn_gain(rope.factor, scaling["mscale"].number()) /
                     yarn_gain(rope.factor, scaling["mscale_all_dim"].number())
               : yarn_gain(rope.factor));
}

void read_longrope(const Json& scaling, double stretch, RopeSettings& rope) {
  rope.divisors = read_divisors(scaling["short_factor"], rope.features / 2);
  rope.long_divisors = read_divisors(scaling["long_factor"], rope.features / 2);
  const double factor = scaling["factor"].positive(stretch);
  const double log_length = std::log(std::max<std::int64_t>(rope.original_length, 2));
  rope.gain = scaling["attention_factor"].positive(
      factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / log_length));
}

/// Returns the context that the scaling gives.
std::int64_t read_scaling(const Json& scaling, std::int64_t trained_length, RopeSettings& rope) {
  const Json type = scaling["rope_type"].or_else(scaling["type"]);
  const std::string name = type.text("default");
  const double stretch =
      static_cast<double>(trained_length) / static_cast<double>(rope.original_length);
  // Early configs of Phi-3 have other names for LongRoPE.
  if (name == "longrope" || name == "su" || (name == "yarn" && scaling["long_factor"])) {
    read_longrope(scaling, stretch, rope);
    return trained_length;
  }
  if (name == "default") return trained_length;
  if (name == "llama3") {
    rope.divisors = llama3_divisors(scaling, rope);
    // Llama 3's own configs give the longer context, which is not the factor times the original.
    if (stretch > 1) return trained_length;
    return RopeSettings{.original_length = rope.original_length,
                        .factor = scaling["factor"].positive()}
        .stretched_length();
  }
  if (name == "yarn") {
    rope.factor = scaling["factor"].positive(stretch);
    read_yarn(scaling, rope);
  } else if (name == "linear" || name == "dynamic") {
    rope.factor = scaling["factor"].positive();
    rope.is_dynamic = name == "dynamic";
    if (rope.is_dynamic) rope.original_length = trained_length;
  } else {
    type.refuse_as_unsupported();
  }
  return rope.stretched_length();
}

void read_rope(const FamilyConfig& config, Settings& s) {
  const bool has_two = config.has("rope_local_base_freq");
  const Json all = config.given["rope_parameters"];
  const Json parameters = has_two ? all["full_attention"] : all;
  const Json old_scaling = config.given["rope_scaling"];
  const Json scaling = old_scaling.is_off() ? parameters : old_scaling;
  scaling.require_off({"mrope_section", "full_attention", "sliding_attention"});

  const Json part = scaling["partial_rotary_factor"].or_else(config.given["partial_rotary_factor"]);
  if (part.positive(1) != 1 && !config.has("partial_rotary_factor")) part.refuse_as_unsupported();
  if (part.positive(1) > 1) part.refuse("and should be at most 1");
  RopeSettings& rope = s.rope;
  rope.features =
      static_cast<std::int64_t>(static_cast<double>(s.head_features) * part.positive(1));
  if (rope.features % 2 != 0 || rope.features == 0) {
    (rope.features == s.head_features ? config.given["head_dim"] : part)
        .refuse("and a head needs pairs of features to turn");
  }
  const Json base = has_two ? parameters["rope_theta"] : scaling["rope_theta"];
  rope.base = base.or_else(config["rope_theta"]).positive();
  constexpr std::string_view original = "original_max_position_embeddings";
  rope.original_length = config.given[original]
                             .or_else(config[original])
                             .or_else(scaling[original])
                             .integer(1, max_rows, s.context);
  const std::int64_t scaled_context = read_scaling(scaling, s.context, rope);
  if (!has_two) {
    s.context = std::max(s.context, scaled_context);
    return;
  }
  // Gemma 3's configs give the longer context themselves.
  const Json sliding = all["sliding_attention"];
  const Json type = sliding["rope_type"].or_else(sliding["type"]);
  if (type.text("default") != "default") type.refuse_as_unsupported();
  s.sliding_rope_base = sliding["rope_theta"].or_else(config["rope_local_base_freq"]).positive();
}

void read_windows(const FamilyConfig& config, std::int64_t layers, Settings& s) {
  if (!config.has("sliding_window")) config.given.require_off({"sliding_window"});
  if (config["use_sliding_window"].flag(true))
    s.window = config.nullable("sliding_window").integer(1, max_rows, 0);
  s.slides.assign(layers, false);
  if (s.window > 0) {
    s.slides = slides_with_period(layers, config["sliding_window_pattern"].integer(1, max_rows, 0));
    const std::int64_t first = config["max_window_layers"].integer(0, max_rows, 0);
    std::fill_n(s.slides.begin(), std::min(first, layers), false);
  }

  const Json list = config.given["layer_types"];
  const std::vector<Json> kinds = list.items();
  if (kinds.empty()) return;
  if (std::ssize(kinds) < layers) list.refuse(fmt::format("and should name {} layers", layers));
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const Json& kind = kinds[layer];
    const bool slides = kind.text() == "sliding_attention";
    if (!slides && kind.text() != "full_attention") kind.refuse_as_unsupported();
    if (slides && s.window == 0) kind.refuse("but the config has no sliding window in use");
    s.slides[layer] = slides;
  }
}

void read_attention(const FamilyConfig& config, Settings& s) {
  const Json heads = config.any_of({"num_attention_heads", "n_head"});
  s.heads = config.has("head_dim") ? heads.integer(1, max_width) : read_heads(heads, s.width, 1);
  s.shared_heads = read_heads(config.nullable("num_key_value_heads"), s.heads, s.heads);
  s.head_features = config["head_dim"].integer(2, max_width, s.width / s.heads);
  if (config["scale_attn_weights"].flag(true))
    s.scale = 1 / std::sqrt(config["query_pre_attn_scalar"].positive(
                      static_cast<double>(std::max<std::int64_t>(s.head_features, 1))));
  s.scales_by_layer = config["scale_attn_by_inverse_layer_idx"].flag(false);
  if (const Json cap = config.nullable("attn_logit_softcapping")) s.score_cap = cap.positive();
  if (config["attention_bias"].flag(false))
    s.biases.attention_input = s.biases.attention_output = true;
}

void read_experts(const FamilyConfig& config, Settings& s) {
  config.given.require_off({"mlp_only_layers"});
  if (const Json step = config.given["decoder_sparse_step"]; step.number(1) != 1)
    step.refuse_as_unsupported();
  s.experts = config.any_of({"num_experts", "num_local_experts"}).integer(1, max_experts);
  s.chosen_experts = config["num_experts_per_tok"].integer(1, s.experts);
  s.normalizes_shares = config["norm_topk_prob"].flag();
}

Settings settings_from(const FamilyConfig& config, const Family& family) {
  config.given.require_off({"rope_interleaved", "use_bidirectional_attention"});
  if (!config.given["is_causal"].flag(true)) config.given["is_causal"].refuse_as_unsupported();
  Settings s;
  s.family = &family;
  s.vocabulary = config["vocab_size"].integer(1, max_rows);
  s.context = config.any_of({"max_position_embeddings", "n_positions"}).integer(1, max_rows);
  s.width = config.any_of({"hidden_size", "n_embd"}).integer(1, max_width);
  s.inner = config.any_of({"intermediate_size", "moe_intermediate_size", "n_inner"})
                .integer(1, max_width, 4 * s.width);
  s.eps = config.any_of({"rms_norm_eps", "layer_norm_epsilon"}).positive();
  s.activation = read_activation(
      config.any_of({"hidden_act", "hidden_activation", "activation_function"}), "");
  s.biases = family.biases;
  s.biases.mlp = config["mlp_bias"].flag(s.biases.mlp);
  s.is_tied = config["tie_word_embeddings"].flag();
  if (const Json cap = config.nullable("final_logit_softcapping")) s.logit_cap = cap.positive();
  read_attention(config, s);
  read_windows(config, config.any_of({"num_hidden_layers", "n_layer"}).integer(1, max_layers), s);
  if (family.is_rotary()) read_rope(config, s);
  if (family.has(Part::router)) read_experts(config, s);
  return s;
}

}  // namespace

Settings read_folder_settings(const Source& source) {
  // Of this model for texts and images, the decoder is a part.
  constexpr std::string_view multimodal = "gemma3";
  std::vector<std::string_view> types = {multimodal};
  for (const Family& family : all_families()) types.push_back(family.model_type);
  std::ranges::sort(types);
  const Json config = read_config(source, {}, types);
  const bool is_part = config["model_type"].text() == multimodal;
  const std::string type = is_part ? "gemma3_text" : config["model_type"].text();
  const Family& family = *std::ranges::find(all_families(), type, &Family::model_type);
  return settings_from({is_part ? config["text_config"] : config, family}, family);
}

}  // namespace weft::models::transformer
