#include <weft/models/encoder.h>

#include <algorithm>

#include <weft/models/saving.h>
#include <weft/ops/creation.h>

#include "fail.h"
#include "tasks/parts.h"
#include "tasks/sentence_head.h"

namespace weft::models {
namespace {

constexpr std::string_view after_pooling_name = "after_pooling";

struct EmbeddingParts : TextEncoderParts {
  EmbeddingParts(const Request& request, const StateDict& checkpoint)
      : TextEncoderParts(request, text_encoder::Head::none, checkpoint),
        head(source, network.s.width(), request.options) {
    if (head.after_pooling.parameter_count() > 0)
      network.add(after_pooling_name, head.after_pooling);
    if (head.max_length) {
      max_length = static_cast<std::int64_t>(
          std::min(*head.max_length, static_cast<double>(network.s.max_length())));
    }
    const text_encoder::Family& family = network.family;
    for (const auto& names : {family.text_head, family.token_head, family.span_head}) {
      const std::string matrix = std::string(names.output) + ".weight";
      if (checkpoint.contains(matrix) && checkpoint.at(matrix).dim() == 2)
        dropped_labels = checkpoint.at(matrix).size(0);
    }
  }

  std::string prepare(std::string_view text) const override { return head.prepare(text); }

  void save(const std::string& folder) const override {
    StateDict weights = renamed(weights_to_save(network), [](const std::string& name) {
      return name.starts_with(after_pooling_name) ? "" : name;
    });
    // transformers' bare models have a pooler, which embedding does not use.
    const StateDict checkpoint = source.weights();
    const DType dtype = weights.begin()->second.dtype();
    for (const std::string& prefix : {std::string(), std::string(network.family.body) + '.'}) {
      for (const auto& [name, tensor] : checkpoint.under(prefix + "pooler."))
        weights["pooler." + name] = tensor.to(dtype);
    }
    save_pretrained(folder, source, weights, config_changes);
    head.save(folder, source);
  }

  SentenceHead head;
  /// How many outputs the checkpoint's head for classifying has, which is left out. 0 without one.
  std::int64_t dropped_labels = 0;
};

std::shared_ptr<const EmbeddingParts> load_for_embedding(const Source& source,
                                                         const ModelOptions& options) {
  const Json config = read_config(source, options, text_encoder::all_model_types());
  const TextModel::Parts::Request request = {source, config, options};
  return std::make_shared<const EmbeddingParts>(request, source.weights());
}

}  // namespace

Encoder::Encoder(const Source& source, const ModelOptions& options)
    : TextModel(load_for_embedding(source, options)) {}

Tensor Encoder::embed(const std::vector<std::string>& texts) const {
  const auto& own = static_cast<const EmbeddingParts&>(parts());
  if (drops_head() && own.dropped_labels == 1) {
    fail(ErrorKind::unsupported,
         "'{}' is a cross-encoder: its classification head gives one score, and it has no "
         "embeddings; use `weft rerank`, or models::Reranker in a program. To pool its states all "
         "the same, give it a Pooling in modules.json",
         own.source.name());
  }
  std::vector<std::string> prepared;
  prepared.reserve(texts.size());
  for (const std::string& text : texts) prepared.push_back(own.prepare(text));
  std::vector<Tokens> ids = tokenizer().encode_batch(prepared, {.max_length = max_length()});
  std::vector<Encoding> encodings(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) encodings[i].ids = std::move(ids[i]);
  return own.plans.for_texts(encodings, std::cref(own.head));
}

Tensor Encoder::pool(const Tensor& states, const Tensor& attention_mask) const {
  const auto& own = static_cast<const EmbeddingParts&>(parts());
  if (states.dim() != 3 || states.size(2) != own.network.s.width()) {
    fail(ErrorKind::shape, "expected states of [batch, length, {}], got {}", own.network.s.width(),
         to_string(states.spec()));
  }
  const Shape shape = {states.size(0), states.size(1)};
  if (attention_mask.defined() && attention_mask.shape() != shape) {
    fail(ErrorKind::shape, "the mask {} does not fit the states {}",
         to_string(attention_mask.spec()), to_string(states.spec()));
  }
  const Tensor is_token = attention_mask.defined() ? attention_mask.to(DType::boolean)
                                                   : ones(shape, {DType::boolean, states.device()});
  return own.head(states, text_encoder::TokenPlaces::in_rows(is_token));
}

bool Encoder::drops_head() const {
  const auto& own = static_cast<const EmbeddingParts&>(parts());
  return own.dropped_labels > 0 && !own.head.has_own_pooling;
}

}  // namespace weft::models
