#include "networks/pooling.h"

#include <algorithm>
#include <array>

#include <weft/nn/linear.h>
#include <weft/ops.h>

#include "text/unicode.h"

namespace weft::models {
namespace {

// Each takes f32 states, and weights of [batch, length, 1] that are 1 at tokens and 0 at padding.

Tensor mean_of(const Tensor& states, const Tensor& weights) {
  return sum(states * weights, 1) / maximum(sum(weights, 1), 1e-9);
}

struct Mode {
  std::string_view name;
  std::string_view flag;  ///< Older configs have one for each mode.
  Tensor (*pool)(const Tensor& states, const Tensor& weights);
};

constexpr std::array<Mode, 6> modes = {{
    {"cls", "pooling_mode_cls_token",
     [](const Tensor& states, const Tensor&) { return states.select(1, 0); }},
    {"max", "pooling_mode_max_tokens",
     [](const Tensor& states, const Tensor& weights) {
       return amax(where(weights > 0, states, -1e9), 1);
     }},
    {"mean", "pooling_mode_mean_tokens", mean_of},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens",
     [](const Tensor& states, const Tensor& weights) {
       return mean_of(states, weights) * sqrt(sum(weights, 1));
     }},
    {"weightedmean", "pooling_mode_weightedmean_tokens",
     [](const Tensor& states, const Tensor& weights) {
       return mean_of(states, weights * cumsum(weights, 1));
     }},
    {"lasttoken", "pooling_mode_lasttoken",
     [](const Tensor& states, const Tensor& weights) {
       return mean_of(states,
                      where(cumsum(weights, 1) == sum(weights, 1).unsqueeze(1), weights, 0));
     }},
}};

Tensor to_unit_length(const Tensor& rows) {
  return rows / maximum(sqrt(sum(rows * rows, 1)), 1e-12).unsqueeze(1);
}

/// Python's classes move between modules, so only the last part of a name counts.
std::string class_of(const Json& name, std::string_view fallback = {}) {
  const std::string whole = name.text(fallback);
  return whole.substr(whole.rfind('.') + 1);
}

}  // namespace

SentenceHead::SentenceHead(const Source& source, std::int64_t width, std::int64_t positions,
                           const ModelOptions& options) {
  const std::vector<Json> modules = Json::read_if(source.find("modules.json")).items();
  const auto optional_file = [&](const char* name) {
    return Json::read_if(modules.empty() ? std::nullopt : source.find(name));
  };
  const Json input = optional_file("sentence_bert_config.json");
  const Json general = optional_file("config_sentence_transformers.json");
  general.require_off({"truncate_dim"});
  input.require_off(
      {"tokenizer_args", "processor_kwargs", "processing_kwargs", "config_args", "config_kwargs"});
  for (const auto& [key, usual] : {std::pair("transformer_task", "feature-extraction"),
                                   {"module_output_name", "token_embeddings"}}) {
    if (input[key].text(usual) != usual) input[key].refuse_as_unsupported();
  }
  if (const Json name = general["default_prompt_name"])
    prompt_ = general["prompts"][name.text()].text();
  lowers_ = input["do_lower_case"].flag(false);
  Json limit = input["max_seq_length"];
  if (!limit) limit = Json::read_if(source.find("tokenizer_config.json"))["model_max_length"];
  max_length = static_cast<std::int64_t>(
      std::min<double>(limit.positive(positions), static_cast<double>(positions)));

  for (const Json& module : modules) {
    const std::string type = class_of(module["type"]);
    const std::string folder = module["path"].text("");
    if (type == "Transformer" && &module == modules.data()) {
      if (!folder.empty())
        module["path"].refuse_as_unsupported("the transformer must be in the model's own folder");
    } else if (type == "Pooling" && pools_.empty()) {
      read_pooling(Json::read(source.path(folder + "/config.json")), width);
    } else if (type == "Dense" && !pools_.empty()) {
      read_dense(source, folder, options.device);
    } else if (type == "Normalize" && !pools_.empty()) {
      after_pooling.push_back(to_unit_length);
    } else {
      module["type"].refuse_as_unsupported(
          "it runs a Transformer, a Pooling, and then Dense and Normalize");
    }
  }
  has_own_pooling = !pools_.empty();
  if (!has_own_pooling) {
    pools_.push_back(mean_of);
    features = width;
  }
}

void SentenceHead::read_pooling(const Json& config, std::int64_t width) {
  if (!prompt_.empty() && !config["include_prompt"].flag(true))
    config["include_prompt"].refuse_as_unsupported();
  if (const Json named = config["pooling_mode"]) {
    for (const Json& name : named.is_list() ? named.items() : std::vector{named}) {
      const auto* const mode = std::ranges::find(modes, name.text(), &Mode::name);
      if (mode == modes.end()) name.refuse_as_unsupported();
      pools_.push_back(mode->pool);
    }
  } else {
    config.for_each_member([](const std::string& key, const Json& value) {
      if (key.starts_with("pooling_mode_") && !value.is_off() &&
          std::ranges::count(modes, key, &Mode::flag) == 0)
        value.refuse_as_unsupported();
    });
    for (const Mode& mode : modes) {
      if (config[mode.flag].flag(mode.name == "mean")) pools_.push_back(mode.pool);
    }
  }
  if (pools_.empty()) config.refuse("which asks for no pooling");
  features = width * std::ssize(pools_);
}

void SentenceHead::read_dense(const Source& source, const std::string& folder, Device device) {
  const Json config = Json::read(source.path(folder + "/config.json"));
  config.require_off({"use_residual"});
  const std::string activation = class_of(config["activation_function"], "Tanh");
  if (activation != "Tanh" && activation != "Identity")
    config["activation_function"].refuse_as_unsupported();
  const nn::Linear dense(features, config["out_features"].integer(1, max_width),
                         {.bias = config["bias"].flag(true)});
  take_weights(dense, source.weights(folder).under("linear."), source, {.device = device});
  after_pooling.push_back(dense);
  if (activation == "Tanh") after_pooling.push_back([](const Tensor& x) { return tanh(x); });
  features = dense.weight.size(0);
}

std::string SentenceHead::prepare(std::string_view text) const {
  std::string whole = prompt_ + std::string(text);
  if (valid_length(whole) < whole.size()) return whole;  // The tokenizer will refuse it.
  const std::string_view trimmed = without_leading_space(without_trailing_space(whole));
  return lowers_ ? lower_case(trimmed) : std::string(trimmed);
}

Tensor SentenceHead::operator()(const Tensor& states, const Tensor& is_token) const {
  Tensors parts;
  for (const Pool pool : pools_)
    parts.push_back(pool(states.to(DType::f32), is_token.to(DType::f32).unsqueeze(-1)));
  return after_pooling(cat(parts, 1));
}

}  // namespace weft::models
