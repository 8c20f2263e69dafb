#include "tasks/parts.h"

#include <algorithm>
#include <filesystem>

#include <weft/grad_mode.h>
#include <weft/models/saving.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include "fail.h"
#include "tasks/bart_parts.h"

namespace weft::models {
namespace {

using text_encoder::Head;

Head head_for(Task task) {
  if (task == Task::token_classification) return Head::token;
  return task == Task::question_answering ? Head::span : Head::text;
}

text_encoder::Network unloaded_network(const Json& config, Head head, const Labels& labels) {
  const nn::NoInit no_init;
  return {config, head, head == Head::span ? 2 : std::ssize(labels.names)};
}

/// What a head for texts reads.
Tensor text_states(const text_encoder::Network& network, const Tensor& states,
                   const text_encoder::TokenPlaces& places) {
  using text_encoder::Pooling;
  return pool(states, places, network.s.head_takes_mean ? Pooling::mean : Pooling::first)
      .to(states.dtype());
}

/// Those that another model left in the folder would override the saved model's config.
void remove_foreign_sentence_files(const std::string& folder, const Source& source) {
  for (const char* file :
       {"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"}) {
    const std::filesystem::path path = std::filesystem::path(folder) / file;
    std::error_code error;
    if (!std::filesystem::exists(path, error)) continue;
    const std::optional<std::string> own = source.find(file);
    if (own && std::filesystem::equivalent(*own, path, error)) continue;
    std::filesystem::remove(path, error);
    if (error) fail(ErrorKind::io, "cannot remove '{}': {}", path.string(), error.message());
  }
}

}  // namespace

TextModel::Parts::Parts(const Request& request)
    : source(request.source),
      tokenizer(request.source),
      labels(request.new_labels ? *request.new_labels : Labels::read(request.config)) {
  if (request.new_labels) config_changes = labels.config_changes();
}

void TextModel::Parts::finish_loading(const Request& request, std::int64_t positions,
                                      std::string class_name) {
  config_changes["architectures"] = json::Value(json::Array{json::Value(std::move(class_name))});
  if (request.new_labels) {
    module().requires_grad_(true);
    module().train();
  }
  max_length = std::min(positions, tokenizer.model_max_length().value_or(positions));
}

void TextModel::Parts::save(const std::string& folder) const {
  json::Object changes = config_changes;
  // A reranker's activation moves to config.json, from a file that only embedding models keep.
  const Json general = Json::read_if(source.find("config_sentence_transformers.json"));
  if (const Json name = general["activation_fn"]) {
    json::Object settings;
    settings["activation_fn"] = json::Value(name.text());
    changes["sentence_transformers"] = json::Value(std::move(settings));
  }
  save_pretrained(folder, source, weights_to_save(module()), changes);
  remove_foreign_sentence_files(folder, source);
}

TextEncoderParts::TextEncoderParts(const Request& request, Head head, const StateDict& checkpoint)
    : Parts(request), network(unloaded_network(request.config, head, labels)) {
  StateDict weights = network.fitted(checkpoint);
  if (request.new_labels)
    network.draw_head(weights, request.config["initializer_range"].positive(0.02));
  take_weights(network, weights, source, request.options);
  finish_loading(request, network.s.max_length(), network.class_name());
}

Tensor TextEncoderParts::forward(const Tensor& ids, const Tensor& is_token,
                                 const Tensor& types) const {
  Tensor states = network.states({.ids = ids, .types = types, .is_token = is_token});
  if (network.head == Head::none) return states;
  if (network.head != Head::text) return network.logits(states, false);
  // The first place is read even if it is padding, as in transformers.
  const bool reads_mask = network.s.head_takes_mean && is_token.defined();
  const auto places = text_encoder::TokenPlaces::in_rows(
      reads_mask ? is_token : ones(ids.shape(), {DType::boolean, ids.device()}));
  return network.logits(text_states(network, states, places), false);
}

Tensor TextEncoderParts::text_logits(const std::vector<Encoding>& texts) const {
  const NoGrad no_grad;
  const auto summarize = [&](const Tensor& states, const text_encoder::TokenPlaces& places) {
    return text_states(network, states, places);
  };
  return network.logits(plans.for_texts(texts, summarize), true);
}

std::shared_ptr<const TextModel::Parts> load_with_head(const Source& source, Task task,
                                                       const ModelOptions& options,
                                                       std::optional<Labels> new_labels) {
  std::vector<std::string_view> types = text_encoder::all_model_types();
  if (head_for(task) == Head::text) types.emplace_back("bart");
  const Json config = read_config(source, options, types);
  // Where a config names no class, its weights show whether it has the head.
  if (!new_labels && !config["architectures"].is_off() &&
      std::ranges::count(tasks_of(config), task) == 0)
    refuse_task(source, config);
  const TextModel::Parts::Request request = {source, config, options, std::move(new_labels)};
  if (model_type(config) == "bart") return load_bart_parts(request);
  return std::make_shared<const TextEncoderParts>(request, head_for(task), source.weights());
}

void require_finite_logits(const Tensor& logits) {
  if (any_nonfinite(logits).item<bool>())
    fail(ErrorKind::arithmetic, "the model's logits are not finite");
}

}  // namespace weft::models
