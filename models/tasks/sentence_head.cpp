#include "tasks/sentence_head.h"

#include <algorithm>
#include <array>

#include <weft/io/safetensors.h>
#include <weft/models/saving.h>
#include <weft/ops.h>

#include "text/unicode.h"

namespace weft::models {
namespace {

using text_encoder::Pooling;

struct Mode {
  std::string_view name;
  std::string_view flag;  ///< Older configs have one for each mode.
  Pooling pooling;
};

constexpr std::array<Mode, 6> modes = {{
    {"cls", "pooling_mode_cls_token", Pooling::first},
    {"max", "pooling_mode_max_tokens", Pooling::max},
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Pooling::sum_over_root},
    {"weightedmean", "pooling_mode_weightedmean_tokens", Pooling::weighted_mean},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last},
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

SentenceHead::SentenceHead(const Source& source, std::int64_t width, const ModelOptions& options) {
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
  if (const Json limit = input["max_seq_length"]) max_length = limit.positive();

  for (const Json& module : modules) {
    const std::string type = class_of(module["type"]);
    const std::string folder = module["path"].text("");
    if (type == "Transformer" && &module == modules.data()) {
      if (!folder.empty())
        module["path"].refuse_as_unsupported("the transformer must be in the model's own folder");
    } else if (type == "Pooling" && poolings_.empty()) {
      read_pooling(Json::read(source.path(configs_.emplace_back(folder + "/config.json"))), width);
    } else if (type == "Dense" && !poolings_.empty()) {
      read_dense(source, folder, options.device);
    } else if (type == "Normalize" && !poolings_.empty()) {
      after_pooling.push_back(to_unit_length);
    } else {
      module["type"].refuse_as_unsupported(
          "it runs a Transformer, a Pooling, and then Dense and Normalize");
    }
  }
  has_own_pooling = !poolings_.empty();
  if (!has_own_pooling) poolings_.push_back(Pooling::mean);
}

void SentenceHead::read_pooling(const Json& config, std::int64_t width) {
  if (!prompt_.empty() && !config["include_prompt"].flag(true))
    config["include_prompt"].refuse_as_unsupported();
  if (const Json named = config["pooling_mode"]) {
    for (const Json& name : named.is_list() ? named.items() : std::vector{named}) {
      const auto* const mode = std::ranges::find(modes, name.text(), &Mode::name);
      if (mode == modes.end()) name.refuse_as_unsupported();
      poolings_.push_back(mode->pooling);
    }
  } else {
    config.for_each_member([](const std::string& key, const Json& value) {
      if (key.starts_with("pooling_mode_") && !value.is_off() &&
          std::ranges::count(modes, key, &Mode::flag) == 0)
        value.refuse_as_unsupported();
    });
    for (const Mode& mode : modes) {
      if (config[mode.flag].flag(mode.name == "mean")) poolings_.push_back(mode.pooling);
    }
  }
  if (poolings_.empty()) config.refuse("which asks for no pooling");
  features_ = width * std::ssize(poolings_);
}

void SentenceHead::read_dense(const Source& source, const std::string& folder, Device device) {
  const Json config = Json::read(source.path(configs_.emplace_back(folder + "/config.json")));
  config.require_off({"use_residual"});
  const std::string activation = class_of(config["activation_function"], "Tanh");
  if (activation != "Tanh" && activation != "Identity")
    config["activation_function"].refuse_as_unsupported();
  const nn::Linear dense(features_, config["out_features"].integer(1, max_width),
                         {.bias = config["bias"].flag(true)});
  take_weights(dense, source.weights(folder).under("linear."), source, {.device = device});
  after_pooling.push_back(dense);
  denses_.emplace_back(folder, dense);
  if (activation == "Tanh") after_pooling.push_back([](const Tensor& x) { return tanh(x); });
  features_ = dense.weight.size(0);
}

std::string SentenceHead::prepare(std::string_view text) const {
  std::string whole = prompt_ + std::string(text);
  // The tokenizer will refuse a text that is not UTF-8.
  return lowers_ && valid_length(whole) == whole.size() ? lower_case(whole) : whole;
}

Tensor SentenceHead::operator()(const Tensor& states,
                                const text_encoder::TokenPlaces& places) const {
  Tensors parts;
  for (const Pooling pooling : poolings_) parts.push_back(pool(states, places, pooling));
  return after_pooling(cat(parts, 1));
}

void SentenceHead::save(const std::string& folder, const Source& source) const {
  for (const std::string& config : configs_) copy_model_file(folder, source, config);
  for (const auto& [subfolder, dense] : denses_) {
    StateDict weights;
    weights.update(weights_to_save(dense), "linear.");
    save_safetensors(folder + '/' + subfolder + "/model.safetensors", weights,
                     {.metadata = {{"format", "pt"}}});
  }
  for (const char* file :
       {"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"})
    copy_model_file(folder, source, file);
}

}  // namespace weft::models
