// A decoder's settings as the metadata of a GGUF file, in both directions. Where the format has no
// key for a setting, llama.cpp takes it from the architecture, and so does this file.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fail.h"
#include "networks/transformer/settings.h"

namespace weft::models::transformer {
namespace {

Activation implied_activation(const Family& family) {
  const Json defaults = family.defaults();
  return read_activation(defaults["hidden_act"]
                             .or_else(defaults["hidden_activation"])
                             .or_else(defaults["activation_function"]),
                         "");
}

double implied_scale(const Settings& s) {
  const bool is_other = s.layers() == s.family->layers_with_other_scale && s.width >= s.heads;
  return 1 / std::sqrt(is_other ? s.width / s.heads : s.head_features);
}

std::string_view eps_key(const Family& family) {
  return family.has_layer_norms ? "attention.layer_norm_epsilon"
                                : "attention.layer_norm_rms_epsilon";
}

const Family& family_of(const GgufSettings& architecture) {
  const auto found = std::ranges::find(all_families(), architecture.text(), &Family::architecture);
  if (found != all_families().end()) return *found;
  std::set<std::string_view> known;
  for (const Family& family : all_families()) known.insert(family.architecture);
  architecture.refuse_as_unsupported(fmt::format("it runs {}", fmt::join(known, ", ")));
}

/// These would change the result, unless they have the value that stands for none.
void refuse_other_features(const GgufSettings& keys, const Family& family) {
  for (const char* key :
       {"logit_scale", "residual_scale", "embedding_scale", "attention.scale",
        "attention.clamp_kqv", "attention.max_alibi_bias", "expert_shared_count",
        "expert_weights_scale", "rope.scaling.alpha", "rope.scaling.yarn_log_multiplier"}) {
    if (keys[key].number(0) != 0) keys[key].refuse_as_unsupported();
  }
  for (const char* key :
       {"hidden_activation", "rope.dimension_sections", "attention.rope_pattern"}) {
    if (keys[key]) keys[key].refuse_as_unsupported();
  }
  if (!keys["attention.causal"].flag(true)) keys["attention.causal"].refuse_as_unsupported();
  constexpr double softmax_gating = 1;
  if (keys["expert_gating_func"].number(0) > softmax_gating)
    keys["expert_gating_func"].refuse_as_unsupported();
  if (!family.has(Part::router) && keys["expert_count"].number(0) != 0)
    keys["expert_count"].refuse_as_unsupported();
}

void read_gguf_attention(const GgufSettings& keys, std::int64_t layers, Settings& s) {
  const Json defaults = s.family->defaults();
  const GgufSettings attention = keys["attention"];
  s.heads = attention["head_count"].integer(1, max_width);
  s.shared_heads = attention["head_count_kv"].integer(1, s.heads, s.heads);
  if (s.heads % s.shared_heads != 0)
    attention["head_count_kv"].refuse(fmt::format("and should divide {}", s.heads));
  s.head_features = attention["key_length"].integer(1, max_width, s.width / s.heads);
  if (s.head_features == 0) attention["head_count"].refuse("which is more than the width");
  if (attention["value_length"].integer(1, max_width, s.head_features) != s.head_features)
    attention["value_length"].refuse_as_unsupported("it should equal the length of keys");

  // Gemma 2 always has a window, whose length its first files leave out.
  const bool always_slides = s.family->architecture == "gemma2";
  s.window = attention["sliding_window"].integer(
      0, max_rows, always_slides ? defaults["sliding_window"].integer(1, max_rows) : 0);
  const GgufSettings pattern = attention["sliding_window_pattern"];
  if (s.window == 0) {
    s.slides.assign(layers, false);
  } else if (pattern.is_list()) {
    s.slides = pattern.flags();
    if (s.layers() != layers) pattern.refuse(fmt::format("and should name {} layers", layers));
  } else {
    const std::int64_t usual = defaults["sliding_window_pattern"].integer(1, max_rows, 0);
    s.slides = slides_with_period(layers, pattern.integer(0, max_rows, usual));
  }
  s.scale = implied_scale(s);
}

void read_gguf_rope(const GgufSettings& keys, Settings& s) {
  RopeSettings& rope = s.rope;
  rope.features = keys["dimension_count"].integer(2, s.head_features, s.head_features);
  if (rope.features % 2 != 0) keys["dimension_count"].refuse("and a head needs pairs of features");
  s.is_interleaved = s.family->is_interleaved_in_gguf;
  if (s.is_interleaved && rope.features != s.head_features)
    keys["dimension_count"].refuse_as_unsupported("it should equal the length of keys");
  rope.base = keys["freq_base"].positive(10000);
  const double sliding_base = s.family->defaults()["rope_local_base_freq"].number(0);
  if (keys["freq_base_swa"] || sliding_base > 0)
    s.sliding_rope_base = keys["freq_base_swa"].positive(sliding_base);

  const GgufSettings scaling = keys["scaling"];
  const std::string type = scaling["type"].text("linear");
  if (type != "none" && type != "linear" && type != "yarn" && type != "longrope")
    scaling["type"].refuse_as_unsupported();
  const GgufSettings factor = scaling["factor"].or_else(keys["scale_linear"]);
  if (type != "none" && factor.number(0) != 0) rope.factor = factor.positive();
  const GgufSettings original_length = scaling["original_context_length"];
  rope.original_length = original_length.integer(1, max_rows, s.context);
  if (original_length && s.sliding_rope_base == 0 && rope.factor > 1)
    s.context = std::max(s.context, rope.stretched_length());
  rope.gain = scaling["attn_factor"].positive(1);
  if (type != "yarn") return;
  if (scaling["yarn_ext_factor"].number(1) != 1) scaling["yarn_ext_factor"].refuse_as_unsupported();
  const YarnRamp usual;
  rope.yarn = {scaling["yarn_beta_fast"].positive(usual.fast_turns),
               scaling["yarn_beta_slow"].positive(usual.slow_turns),
               scaling["yarn_truncate"].flag(true)};
  // Like llama.cpp, this ignores yarn_attn_factor. The converter fills it from two keys of a
  // config, of which one replaces the gain and the other is unknown to transformers.
  rope.gain *= yarn_gain(rope.factor);
}

/// Ollama's converter names Gemma 3's rope keys otherwise or leaves them out, and its engine knows
/// the rest. llama.cpp's converter and weft always write rope.freq_base, and never rope.local.
void follow_ollama_gemma3(const GgufSettings& keys, Settings& s) {
  const GgufSettings rope = keys["rope"];
  const GgufSettings global_base = rope["global.freq_base"];
  const GgufSettings local_base = rope["local.freq_base"];
  if (rope["freq_base"] && !local_base) return;
  s.rope.base =
      rope["freq_base"].or_else(global_base).positive(s.family->defaults()["rope_theta"].number());
  s.sliding_rope_base = local_base.positive(s.sliding_rope_base);
  // The converter that wrote this key also gave the 1B model a softcap, which it does not have.
  if (global_base) s.logit_cap = 0;
  // The 4B, 12B and 27B models have linear scaling by 8, which the files do not mention.
  const bool is_scaled = s.layers() == 34 || s.layers() == 48 || s.layers() == 62;
  if (is_scaled && !rope["scaling.type"] && !rope["scaling.factor"]) s.rope.factor = 8;
}

/// Empty if a GGUF file can hold the model.
std::string_view what_gguf_lacks(const Settings& s) {
  const Family& family = *s.family;
  const std::string_view architecture = family.architecture;
  const bool is_llama = architecture == "llama";
  if (s.activation != implied_activation(family)) return "its activation function";
  if (s.scales_by_layer || s.scale != implied_scale(s)) return "its scale of attention";
  if (s.experts > 0 && !s.normalizes_shares) return "a norm_topk_prob that is false";
  if (s.biases.attention_output && !family.biases.attention_output && !is_llama)
    return "its attention_bias";
  if (s.heads * s.head_features != s.width && (architecture == "qwen2" || architecture == "phi3"))
    return "its head_dim";
  if (architecture == "gemma2" && !s.is_tied) return "a head that is not tied";
  if (architecture == "gemma2" && (s.score_cap == 0 || s.logit_cap == 0 || s.window == 0))
    return "the lack of a softcap or a sliding window";
  const bool takes_divisors = is_llama || (architecture == "phi3" && !s.rope.long_divisors.empty());
  if (!s.rope.divisors.empty() && !takes_divisors) return "its rope scaling";
  return {};
}

/// The keys of one architecture, with the types on which llama.cpp insists.
struct KeyWriter {
  void set(std::string_view key, gguf::Value value) {
    metadata[fmt::format("{}.{}", architecture, key)] = std::move(value);
  }
  void count(std::string_view key, std::int64_t value) {
    set(key, static_cast<std::uint32_t>(value));
  }
  void number(std::string_view key, double value) { set(key, static_cast<float>(value)); }

  std::string_view architecture;
  gguf::Metadata metadata = {};
};

void write_rope(const Settings& s, KeyWriter& keys) {
  const RopeSettings& rope = s.rope;
  keys.count("rope.dimension_count", rope.features);
  keys.number("rope.freq_base", rope.base);
  if (s.sliding_rope_base > 0) keys.number("rope.freq_base_swa", s.sliding_rope_base);
  // The format has no dynamic scaling, which changes nothing up to the original length.
  if (rope.is_dynamic) return keys.count("context_length", rope.original_length);
  const bool is_long = !rope.long_divisors.empty();
  if (!is_long && !rope.yarn && rope.factor == 1) return;
  keys.set("rope.scaling.type", std::string(is_long ? "longrope" : rope.yarn ? "yarn" : "linear"));
  keys.count("rope.scaling.original_context_length", rope.original_length);
  if (!is_long) keys.number("rope.scaling.factor", rope.factor);
  const double implied_gain = rope.yarn ? yarn_gain(rope.factor) : 1;
  if (rope.gain != implied_gain) keys.number("rope.scaling.attn_factor", rope.gain / implied_gain);
  if (!rope.yarn) return;
  keys.number("rope.scaling.yarn_beta_fast", rope.yarn->fast_turns);
  keys.number("rope.scaling.yarn_beta_slow", rope.yarn->slow_turns);
  keys.set("rope.scaling.yarn_truncate", rope.yarn->rounds);
}

}  // namespace

Settings read_gguf_settings(const GgufSettings& file) {
  const Family& family = family_of(file["general.architecture"]);
  const GgufSettings keys = file[family.architecture];
  refuse_other_features(keys, family);
  const std::vector<gguf::TensorInfo>& tensors = file.header().tensors;
  const auto find = [&](std::string_view name) {
    return std::ranges::find(tensors, name, &gguf::TensorInfo::name);
  };
  const auto has = [&](std::string_view name) { return find(name) != tensors.end(); };
  const auto read_cap = [&](std::string_view key) {
    const double usual = family.defaults()[key].number(0);
    return keys[key].number(usual) == 0 ? 0 : keys[key].positive(usual);
  };

  Settings s;
  s.family = &family;
  // A table that is missing or has another shape is reported with all other such tensors.
  const auto table = find("token_embd.weight");
  const bool has_table = table != tensors.end() && table->shape.size() == 2;
  s.vocabulary = has_table ? std::clamp<std::int64_t>(table->shape[0], 1, max_rows) : 1;
  s.context = keys["context_length"].integer(1, max_rows);
  s.width = keys["embedding_length"].integer(1, max_width);
  // Ollama's files of Gemma 3 lack the epsilon.
  const bool is_gemma3 = family.architecture == "gemma3";
  const GgufSettings eps = keys[eps_key(family)];
  s.eps = is_gemma3 ? eps.positive(family.defaults()["rms_norm_eps"].number()) : eps.positive();
  s.activation = implied_activation(family);
  s.biases = {family.biases.attention_input || has("blk.0.attn_q.bias"),
              family.biases.attention_output || has("blk.0.attn_output.bias"),
              family.biases.mlp || has("blk.0.ffn_up.bias")};
  s.is_tied = !has("output.weight");
  s.logit_cap = read_cap("final_logit_softcapping");
  s.score_cap = read_cap("attn_logit_softcapping");
  read_gguf_attention(keys, keys["block_count"].integer(1, max_layers), s);
  if (family.is_rotary()) read_gguf_rope(keys["rope"], s);
  if (is_gemma3) follow_ollama_gemma3(keys, s);
  if (family.has(Part::router)) {
    s.inner = keys["expert_feed_forward_length"].integer(1, max_width);
    s.experts = keys["expert_count"].integer(1, max_experts);
    s.chosen_experts = keys["expert_used_count"].integer(1, s.experts);
    s.normalizes_shares = keys["expert_weights_norm"].flag(true);
  } else {
    s.inner = keys["feed_forward_length"].integer(1, max_width);
  }
  return s;
}

gguf::Metadata gguf_metadata_for(const Settings& settings, std::string_view model) {
  const Settings& s = settings;
  const Family& family = *s.family;
  if (const std::string_view lack = what_gguf_lacks(s); !lack.empty()) {
    fail(ErrorKind::unsupported,
         "'{}' cannot be written as a GGUF file: the architecture {} cannot express {}", model,
         family.architecture, lack);
  }
  KeyWriter keys{family.architecture};
  keys.metadata["general.architecture"] = std::string(family.architecture);
  keys.count("block_count", s.layers());
  keys.count("context_length", s.context);
  keys.count("embedding_length", s.width);
  keys.count("feed_forward_length", s.inner);
  keys.count("attention.head_count", s.heads);
  keys.count("attention.head_count_kv", s.shared_heads);
  keys.count("attention.key_length", s.head_features);
  keys.count("attention.value_length", s.head_features);
  keys.number(eps_key(family), s.eps);
  if (s.logit_cap > 0) keys.number("final_logit_softcapping", s.logit_cap);
  if (s.score_cap > 0) keys.number("attn_logit_softcapping", s.score_cap);
  if (s.window > 0) {
    keys.count("attention.sliding_window", s.window);
    const std::int64_t usual = family.defaults()["sliding_window_pattern"].integer(1, max_rows, 0);
    if (s.slides != slides_with_period(s.layers(), usual))
      keys.set("attention.sliding_window_pattern", s.slides);
  }
  if (s.experts > 0) {
    keys.count("expert_count", s.experts);
    keys.count("expert_used_count", s.chosen_experts);
    keys.count("expert_feed_forward_length", s.inner);
  }
  if (family.is_rotary()) write_rope(s, keys);
  return std::move(keys.metadata);
}

}  // namespace weft::models::transformer
