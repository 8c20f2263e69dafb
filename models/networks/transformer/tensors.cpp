#include "networks/transformer/tensors.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "fail.h"

namespace weft::models::transformer {
namespace {

struct PartLayout {
  std::string_view gguf_name;
  Use use;
  Shape shape;
  bool has_bias = false;
};

PartLayout layout_of(Part part, const Settings& s) {
  const std::int64_t queries = s.heads * s.head_features;
  const std::int64_t keys = s.shared_heads * s.head_features;
  const auto norm = [&](std::string_view name, std::int64_t size) {
    return PartLayout{name, Use::plain, {size}, s.family->has_layer_norms};
  };
  const auto attention_input = [&](std::string_view name, std::int64_t out) {
    return PartLayout{name, Use::matrix, {out, s.width}, s.biases.attention_input};
  };
  const auto mlp = [&](std::string_view name, std::string_view with_experts, std::int64_t out,
                       std::int64_t in) {
    if (s.experts > 0) return PartLayout{with_experts, Use::matrix, {s.experts, out, in}};
    return PartLayout{name, Use::matrix, {out, in}, s.biases.mlp};
  };
  switch (part) {
    case Part::tokens:
      return {"token_embd", Use::table, {s.vocabulary, s.width}};
    case Part::positions:
      return {"position_embd", Use::table, {s.context, s.width}};
    case Part::final_norm:
      return norm("output_norm", s.width);
    case Part::head:
      return {"output", Use::matrix, {s.vocabulary, s.width}};
    case Part::attention_norm:
      return norm("attn_norm", s.width);
    case Part::query:
      return attention_input("attn_q", queries);
    case Part::key:
      return attention_input("attn_k", keys);
    case Part::value:
      return attention_input("attn_v", keys);
    case Part::query_key_value:
      return attention_input("attn_qkv", queries + 2 * keys);
    case Part::query_norm:
      return norm("attn_q_norm", s.head_features);
    case Part::key_norm:
      return norm("attn_k_norm", s.head_features);
    case Part::attention_output:
      return {"attn_output", Use::matrix, {s.width, queries}, s.biases.attention_output};
    case Part::after_attention_norm:
      return norm("post_attention_norm", s.width);
    case Part::mlp_norm:
      return norm("ffn_norm", s.width);
    case Part::router:
      return {"ffn_gate_inp", Use::plain, {s.experts, s.width}};
    case Part::gate:
      return mlp("ffn_gate", "ffn_gate_exps", s.inner, s.width);
    case Part::up:
      return mlp("ffn_up", "ffn_up_exps", s.inner, s.width);
    case Part::gate_up:
      return mlp("ffn_up", "ffn_gate_up_exps", 2 * s.inner, s.width);
    case Part::down:
      return mlp("ffn_down", "ffn_down_exps", s.width, s.inner);
    case Part::after_mlp_norm:
      break;
  }
  return norm("post_ffw_norm", s.width);
}

/// A line of an error message, or nothing.
std::string line_of(std::string_view title, std::span<const std::string> items) {
  constexpr std::size_t most_shown = 20;
  if (items.empty()) return {};
  return fmt::format("\n  {} ({}): {}{}", title, items.size(),
                     fmt::join(items.first(std::min(items.size(), most_shown)), ", "),
                     items.size() > most_shown ? ", and more" : "");
}

}  // namespace

std::vector<TensorEntry> list_tensors(const Settings& settings) {
  const Family& family = *settings.family;
  const OuterNames& names = family.names;
  std::vector<TensorEntry> all;
  const auto add = [&](Part part, std::optional<std::int64_t> layer, const std::string& module) {
    const PartLayout layout = layout_of(part, settings);
    const std::string gguf_module =
        (layer ? fmt::format("blk.{}.", *layer) : "") + std::string(layout.gguf_name);
    const bool is_transposed = family.is_transposed && layer && layout.use == Use::matrix;
    all.push_back({part, layer, module, gguf_module, layout.use, layout.shape, is_transposed});
    if (layout.has_bias)
      all.push_back({part, layer, module, gguf_module, Use::plain, {layout.shape[0]}, false, true});
  };
  const auto in_body = [&](std::string_view name) {
    return fmt::format("{}.{}", names.body, name);
  };

  add(Part::tokens, {}, in_body(names.tokens));
  if (!family.is_rotary()) add(Part::positions, {}, in_body(names.positions));
  for (std::int64_t layer = 0; layer < settings.layers(); ++layer) {
    for (const std::span<const NamedPart> group : family.layer) {
      for (const auto& [part, name] : group)
        add(part, layer, in_body(fmt::format("{}.{}.{}", names.layers, layer, name)));
    }
  }
  add(Part::final_norm, {}, in_body(names.norm));
  if (!settings.is_tied) add(Part::head, {}, "lm_head");
  return all;
}

void require_fit(const Shapes& stored, const Shapes& wanted, std::string_view model,
                 std::string_view settings) {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  std::vector<std::string> misshapen;
  for (const auto& [name, shape] : wanted) {
    const auto found = stored.find(name);
    if (found == stored.end()) {
      missing.push_back(name);
    } else if (found->second != shape) {
      misshapen.push_back(fmt::format("{} is {} and should be {}", name, to_string(found->second),
                                      to_string(shape)));
    }
  }
  for (const auto& entry : stored) {
    if (!wanted.contains(entry.first)) unexpected.push_back(fmt::format("{:.200}", entry.first));
  }
  const std::string faults = line_of("missing", missing) + line_of("unexpected", unexpected) +
                             line_of("misshapen", misshapen);
  if (!faults.empty())
    fail(ErrorKind::format, "the weights of '{}' do not fit its {}{}", model, settings, faults);
}

}  // namespace weft::models::transformer
