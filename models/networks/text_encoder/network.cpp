#include "networks/text_encoder/network.h"

#include <algorithm>

#include <weft/ops.h>

#include "fail.h"

namespace weft::models::text_encoder {
namespace {

/// Old checkpoints have TensorFlow's names for the parameters of norms.
std::string with_modern_ending(std::string name) {
  if (name.ends_with(".gamma")) name.replace(name.size() - 5, 5, "weight");
  if (name.ends_with(".beta")) name.replace(name.size() - 4, 4, "bias");
  return name;
}

std::string_view first_component(std::string_view name) { return name.substr(0, name.find('.')); }

}  // namespace

Network::Network(const Json& config, Head kind, std::int64_t outputs)
    : family(*find_family(config["model_type"].text())),
      s(family.read(config)),
      head(kind),
      body_(module_at(*this, kind == Head::none ? "" : family.body)),
      tokens_(add_at(body_, family.names.tokens,
                     nn::Embedding(s.vocabulary, s.width(), {.padding_idx = s.padding_id}))) {
  const BodyNames& names = family.names;
  const NormSettings& norm = s.layers[0].norm;
  if (!names.positions.empty()) {
    const EmbeddingOptions options = {.padding_idx = s.skips_padding ? s.padding_id : std::nullopt};
    positions_.emplace(
        add_at(body_, names.positions, nn::Embedding(s.positions, s.width(), options)));
  }
  if (!names.types.empty())
    types_.emplace(add_at(body_, names.types, nn::Embedding(s.types, s.width())));
  embedding_norm_.emplace(add_at(body_, names.embedding_norm, make_norm(s.width(), norm)));
  nn::Module stack = module_at(body_, names.layers);
  for (const LayerSettings& settings : s.layers) {
    LayerNames layer = family.layer;
    if (layers_.empty() && family.skips_first_norm) layer.attention.norm = {};
    layers_.push_back(stack.add(std::to_string(layers_.size()), TransformerLayer(layer, settings)));
  }
  if (!names.relative_bias.empty()) {
    relative_bias_.emplace(
        add_at(body_, names.relative_bias, nn::Embedding(s.buckets, s.layers[0].heads)));
  }
  if (!names.final_norm.empty())
    final_norm_.emplace(add_at(body_, names.final_norm, make_norm(s.width(), norm)));
  if (head != Head::none) add_head(outputs);
}

const HeadNames& Network::head_names() const {
  if (head == Head::text) return family.text_head;
  return head == Head::token ? family.token_head : family.span_head;
}

void Network::add_head(std::int64_t outputs) {
  const HeadNames& names = head_names();
  if (!names.dense.empty()) {
    dense_.emplace(
        add_at(*this, names.dense, nn::Linear(s.width(), s.width(), {.bias = s.head_has_bias})));
  }
  if (!names.norm.empty())
    head_norm_.emplace(add_at(*this, names.norm, make_norm(s.width(), s.layers[0].norm)));
  output_.emplace(add_at(*this, names.output, nn::Linear(s.width(), outputs)));
}

std::string Network::class_name() const {
  constexpr std::string_view endings[] = {"Model", "ForSequenceClassification",
                                          "ForTokenClassification", "ForQuestionAnswering"};
  return std::string(family.class_name).append(endings[static_cast<std::size_t>(head)]);
}

StateDict Network::fitted(const StateDict& checkpoint) const {
  const StateDict own = named_parameters();
  const std::string prefix = std::string(family.body) + '.';
  return renamed(checkpoint, [&](std::string name) {
    name = with_modern_ending(std::move(name));
    if (own.contains(name)) return name;
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    // Unknown tensors of the embeddings or the layers are kept, so that loading reports them. Those
    // that end in _ids only count from 0.
    const bool is_in_body = (first_component(name) == first_component(family.names.tokens) ||
                             first_component(name) == first_component(family.names.layers)) &&
                            !name.ends_with("_ids");
    if (head != Head::none) name = prefix + name;
    return is_in_body || own.contains(name) ? name : std::string();
  });
}

void Network::draw_head(StateDict& weights, double deviation) const {
  const HeadNames& names = head_names();
  for (const std::string_view part : {names.dense, names.norm}) {
    if (!part.empty() && !weights.contains(std::string(part) + ".weight"))
      draw_weights(weights, *this, part, deviation);
  }
  draw_weights(weights, *this, names.output, deviation);
}

Tensor Network::default_positions(const Tensor& ids) const {
  if (!s.skips_padding) return arange(ids.size(1), {DType::i64, ids.device()}).unsqueeze(0);
  const Tensor counts = (ids != *s.padding_id).to(DType::i64);
  return cumsum(counts, 1) * counts + *s.padding_id;
}

Tensor Network::dropped(const Tensor& x, double probability, bool is_inference) const {
  return !is_inference && probability > 0 && is_training() ? dropout(x, probability) : x;
}

Tensor Network::states(const Input& input) const {
  const Tensor& ids = input.ids;
  if (ids.dim() != 2 || (!input.segments.defined() && ids.size(1) > s.max_length())) {
    fail(ErrorKind::shape, "expected ids of [batch, at most {}], got {}", s.max_length(),
         to_string(ids.spec()));
  }
  const TensorOptions index = {DType::i64, ids.device()};
  LayerInputs shared = {.is_token = input.is_token, .segments = input.segments};
  shared.positions = input.positions.defined() ? input.positions : default_positions(ids);
  shared.is_inference = input.is_inference;
  if (relative_bias_) {
    const Tensor places = arange(std::min(ids.size(1), s.max_length()), index);
    shared.position_bias = relative_position_bias(*relative_bias_, places, places);
  }

  Tensor x = tokens_(ids);
  if (types_) x = x + (*types_)(input.types.defined() ? input.types : zeros({1}, index));
  if (positions_) x = x + (*positions_)(shared.positions);
  x = dropped((*embedding_norm_)(x), s.embedding_dropout, input.is_inference);
  for (const TransformerLayer& layer : layers_) x = layer(x, shared);
  return final_norm_ ? (*final_norm_)(x) : x;
}

Tensor Network::logits(Tensor x, bool is_inference) const {
  const double probability = head == Head::text    ? s.text_dropout
                             : head == Head::token ? s.token_dropout
                                                   : s.span_dropout;
  if (head_names().drops_input) x = dropped(x, probability, is_inference);
  if (dense_) x = s.head_activation((*dense_)(x));
  if (head_norm_) x = (*head_norm_)(x);
  return (*output_)(dropped(x, probability, is_inference));
}

}  // namespace weft::models::text_encoder
