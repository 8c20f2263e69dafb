#include "seq2seq/network.h"

#include <algorithm>

#include <weft/memory.h>
#include <weft/ops.h>

#include "fail.h"

namespace weft::models::seq2seq {
namespace {

Tensor count_to(std::int64_t end, Device device) { return arange(end, {DType::i64, device}); }

void require_ids(const Tensor& ids, std::string_view name, std::int64_t max_length) {
  if (ids.dim() == 2 && ids.size(1) >= 1 && ids.size(1) <= max_length) return;
  fail(ErrorKind::shape, "expected {} of [batch, 1 to {}], got {}", name, max_length,
       to_string(ids.spec()));
}

bool are_same_values(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() && equal(a, b);
}

bool survives(const Tensor& values, DType narrow) {
  return equal(values.to(narrow).to(values.dtype()), values);
}

}  // namespace

Stack::Stack(const StackNames& names, const StackSettings& settings) : s_(settings) {
  const std::int64_t width = s_.layer.width;
  if (!names.positions.empty()) {
    positions_.emplace(
        add(names.positions, nn::Embedding(s_.max_length + s_.position_offset, width)));
  }
  for (std::int64_t i = 0; i < s_.layers; ++i) {
    layers_.push_back(add_at(*this, fmt::format("{}.{}", names.layers, i),
                             TransformerLayer(names.layer, s_.layer)));
  }
  if (!names.relative_bias.empty()) {
    relative_bias_.emplace(
        add_at(*this, names.relative_bias, nn::Embedding(s_.relative_buckets, s_.layer.heads)));
  }
  if (!names.embedding_norm.empty())
    embedding_norm_.emplace(add(names.embedding_norm, make_norm(width, s_.layer.norm)));
  if (!names.final_norm.empty())
    final_norm_.emplace(add(names.final_norm, make_norm(width, s_.layer.norm)));
}

Tensor Stack::operator()(Tensor x, const Tensor& positions, LayerInputs inputs,
                         const Tensor& states) const {
  const bool drops = is_training() && !inputs.is_inference;
  if (positions_) x = x + (*positions_)(positions + s_.position_offset);
  if (embedding_norm_) x = (*embedding_norm_)(x);
  if (drops && s_.embedding_dropout > 0) x = dropout(x, s_.embedding_dropout);
  for (const TransformerLayer& layer : layers_) {
    if (states.defined()) inputs.memory = layer.project_memory(states);
    const Tensor next = layer(x, inputs);
    // The choice stays a tensor, so that a compiled training step draws it anew in each call.
    const bool may_skip = drops && s_.layerdrop > 0;
    x = may_skip ? where(rand({}, {.device = x.device()}) < s_.layerdrop, x, next) : next;
  }
  if (final_norm_) x = (*final_norm_)(x);
  return drops && s_.final_dropout > 0 ? dropout(x, s_.final_dropout) : x;
}

Tensor Stack::position_bias(const Tensor& positions, std::int64_t keys) const {
  if (!relative_bias_) return {};
  return relative_position_bias(*relative_bias_, positions.flatten(),
                                count_to(keys, positions.device()),
                                {s_.relative_distance, !s_.layer.is_causal});
}

Network::Network(const Json& config, const StateDict& checkpoint, Head head)
    : family(family_of(config)),
      s(family.read_settings(config)),
      encoder_(add_at(*this, in_body("encoder"), Stack(family.encoder, s.encoder))),
      decoder_(add_at(*this, in_body("decoder"), Stack(family.decoder, s.decoder))),
      tokens_(add_at(*this, in_body(family.tokens),
                     nn::Embedding(s.vocabulary, s.decoder.layer.width))) {
  const std::int64_t width = s.decoder.layer.width;
  if (s.mel_bands > 0) {
    convolutions_.push_back(encoder_.add("conv1", nn::Conv1d(s.mel_bands, width, 3, {1, 1})));
    convolutions_.push_back(encoder_.add("conv2", nn::Conv1d(width, width, 3, {2, 1})));
  }
  if (head == Head::none) return;
  // As in transformers, a head with values of its own is untied whatever the config says.
  const std::string weight = fmt::format("{}.weight", family.head);
  const std::optional<std::string> table = table_in(checkpoint);
  const bool differs = table && checkpoint.contains(weight) &&
                       !are_same_values(checkpoint.at(weight), checkpoint.at(*table));
  head_.emplace(add(family.head, s.must_have_own_head || differs
                                     ? nn::Linear(width, s.vocabulary, {.bias = false})
                                     : nn::Linear(tokens_.weight)));
  if (!family.head_bias.empty())
    head_bias_ = add_buffer(family.head_bias, zeros({1, s.vocabulary}), {.required = false});
}

std::string Network::in_body(std::string_view name) const {
  return fmt::format("{}{}", family.prefix, name);
}

std::optional<std::string> Network::table_in(const StateDict& checkpoint) const {
  for (const char* name :
       {"shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight"}) {
    if (checkpoint.contains(in_body(name))) return in_body(name);
    if (checkpoint.contains(name)) return name;
  }
  return {};
}

StateDict Network::fit(const StateDict& checkpoint) const {
  const std::optional<std::string> table = table_in(checkpoint);
  const std::string head_weight = fmt::format("{}.weight", family.head);
  return renamed(checkpoint, [&](const std::string& name) -> std::string {
    if (name == table) return in_body(family.tokens) + ".weight";
    if (table && name.ends_with(".embed_tokens.weight")) {
      if (are_same_values(checkpoint.at(name), checkpoint.at(*table))) return "";
      fail(ErrorKind::unsupported, "the checkpoint's '{:.200}' is not tied to its '{}'", name,
           *table);
    }
    if (name == head_weight)
      return head_ && !(table && head_->weight.is_same(tokens_.weight)) ? name : "";
    if (name == family.head_bias) return head_ ? name : "";
    // Old checkpoints have these, which nothing reads.
    if (name.ends_with(".version") ||
        name.ends_with("EncDecAttention.relative_attention_bias.weight"))
      return "";
    return name_in_model(name, family.prefix, {"encoder", "decoder"}, head_weight);
  });
}

void Network::narrow_decoder() const {
  auto weights = decoder_.named_weights();
  if (head_) weights.emplace_back("", nn::Weight(head_->weight));
  for (const auto& [name, weight] : weights) {
    const Tensor values = weight.parameter().detach();
    if (values.dtype() != DType::f32 || !values.device().is_cpu()) continue;
    for (const DType narrow : {DType::f16, DType::bf16}) {
      // The first row settles it for most weights that do not, and slabs bound the memory.
      const auto slab_survives = [&](const Tensor& slab) { return survives(slab, narrow); };
      if (!slab_survives(values.select(0, 0))) continue;
      if (!std::ranges::all_of(values.split(128), slab_survives)) continue;
      weight.assign(QuantizedTensor(values.to(narrow)));
      break;
    }
  }
  memory::trim();
}

Tensor Network::embed(const Tensor& ids) const {
  return s.embedding_scale == 1 ? tokens_(ids) : tokens_(ids) * s.embedding_scale;
}

Tensor Network::embed_spectrograms(const Tensor& spectrograms) const {
  const std::int64_t frames = 2 * s.encoder.max_length;
  if (spectrograms.dim() != 3 || spectrograms.size(1) != s.mel_bands ||
      spectrograms.size(2) != frames) {
    fail(ErrorKind::shape, "expected features of [batch, {}, {}], got {}", s.mel_bands, frames,
         to_string(spectrograms.spec()));
  }
  Tensor x = spectrograms;
  for (const nn::Conv1d& convolution : convolutions_) x = gelu(convolution(x));
  return x.transpose(1, 2).contiguous();
}

Tensor Network::encode(const Tensor& input, const Tensor& is_token, bool is_inference) const {
  if (s.mel_bands == 0) require_ids(input, "ids", s.encoder.max_length);
  const Tensor x = s.mel_bands > 0 ? embed_spectrograms(input) : embed(input);
  const Tensor positions = count_to(x.size(1), x.device()).unsqueeze(0);
  return encoder_(x, positions,
                  {.is_token = is_token,
                   .position_bias = encoder_.position_bias(positions, x.size(1)),
                   .is_inference = is_inference});
}

Tensor Network::encode_packed(const std::vector<Tokens>& texts) const {
  const std::int64_t longest = std::ssize(std::ranges::max(texts, {}, &Tokens::size));
  Tokens ids;
  Tokens positions;
  Tokens segments;
  Tokens places;  // Of each padded text's states. Padding repeats the last one.
  for (std::int64_t text = 0; text < std::ssize(texts); ++text) {
    const std::int64_t length = std::ssize(texts[text]);
    for (std::int64_t i = 0; i < longest; ++i)
      places.push_back(std::ssize(ids) + std::min(i, length - 1));
    for (std::int64_t i = 0; i < length; ++i) positions.push_back(i);
    ids.insert(ids.end(), texts[text].begin(), texts[text].end());
    segments.resize(ids.size(), text);
  }
  const auto as_row = [&](const Tokens& numbers) {
    return tensor(numbers, {.device = device()}).unsqueeze(0);
  };
  const Tensor states =
      encoder_(embed(as_row(ids)), as_row(positions),
               {.segments = as_row(segments),
                .position_bias = encoder_.position_bias(count_to(longest, device()), longest),
                .is_inference = true});
  return embedding(as_row(places).reshape({-1, longest}), states.select(0, 0));
}

Tensor Network::decode(const Tensor& ids, const Tensor& states, const Tensor& is_token,
                       bool is_inference) const {
  require_ids(ids, "the decoder's ids", s.decoder.max_length);
  if (ids.size(0) != states.size(0)) {
    fail(ErrorKind::shape, "the encoder has a batch of {}, and the decoder one of {}",
         states.size(0), ids.size(0));
  }
  const Tensor positions = count_to(ids.size(1), ids.device()).unsqueeze(0);
  return decoder_(embed(ids), positions,
                  {.position_bias = decoder_.position_bias(positions, ids.size(1)),
                   .memory_is_token = is_token,
                   .is_inference = is_inference},
                  states);
}

Tensor Network::logits(const Tensor& states) const {
  const Tensor scores = head_.value()(s.output_scale == 1 ? states : states * s.output_scale);
  return head_bias_.defined() ? scores + head_bias_.select(0, 0) : scores;
}

CacheLayout Network::cache_layout() const {
  const StackSettings& stack = s.decoder;
  return {stack.layers, stack.layer.heads, stack.layer.head_features, stack.max_length};
}

Tensor Network::step(const Tensor& ids, KvCache& cache) const {
  const Tensor states =
      decoder_(embed(ids), cache.positions(),
               {.position_bias = decoder_.position_bias(cache.positions(), cache.room()),
                .cache = &cache,
                .is_inference = true});
  return logits(states.select(1, -1));
}

Tensors Network::project_memory(std::int64_t layer, const Tensor& states) const {
  return decoder_.layer(layer).project_memory(states);
}

}  // namespace weft::models::seq2seq
