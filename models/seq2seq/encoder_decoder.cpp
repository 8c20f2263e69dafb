#include <utility>

#include <weft/models/saving.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include "fail.h"
#include "seq2seq/encoder_decoder_parts.h"

namespace weft::models {
namespace {

constexpr std::int64_t ignored_label = -100;

seq2seq::Network load_encoder_decoder(const Source& source, const Json& config,
                                      const ModelOptions& options) {
  seq2seq::family_of(config).read_settings(config);  // Bad settings are refused before a download.
  const nn::NoInit no_init;
  std::optional<StateDict> checkpoint = source.weights();
  seq2seq::Network network(config, *checkpoint, seq2seq::Head::language_model);
  take_weights(network, network.fit(*checkpoint), source, options);
  checkpoint.reset();  // It would keep the memory that narrowing frees.
  network.narrow_decoder();
  return network;
}

}  // namespace

EncoderDecoder::Parts::Parts(const Source& from, const Json& read_config,
                             const ModelOptions& options)
    : source(from),
      config(read_config),
      generation(Json::read_if(source.find("generation_config.json")).or_else(config)),
      tokenizer(source),
      network(load_encoder_decoder(source, config, options)),
      generator(source, network, network.cache_layout(),
                [this](const Tensor& ids, KvCache& cache) { return network.step(ids, cache); }),
      start_token(generation["decoder_start_token_id"].integer(0, network.s.vocabulary - 1,
                                                               network.s.start_token)) {}

Memory EncoderDecoder::Parts::remember(const Tensor& states,
                                       const std::vector<std::int64_t>& lengths) const {
  return generator.remember(
      lengths, [&](std::int64_t layer) { return network.project_memory(layer, states); });
}

EncoderDecoder::EncoderDecoder(std::shared_ptr<const Parts> parts)
    : Module(parts->network), parts_(std::move(parts)) {}

Tensor EncoderDecoder::operator()(const Tensor& input, const Tensor& decoder_ids,
                                  const Tensor& attention_mask) const {
  const seq2seq::Network& network = parts_->network;
  if (attention_mask.defined() && network.s.mel_bands > 0)
    fail(ErrorKind::argument, "features of audio take no attention_mask");
  if (attention_mask.defined() && attention_mask.shape() != input.shape()) {
    fail(ErrorKind::shape, "the ids are {}, but their attention_mask is {}",
         to_string(input.spec()), to_string(attention_mask.spec()));
  }
  if (const Json augments = parts_->config["apply_spec_augment"];
      is_training() && !augments.is_off())
    augments.refuse_as_unsupported("mask the features yourself, and turn this off");
  const Tensor is_token = attention_mask.defined() ? attention_mask.to(DType::boolean) : Tensor();
  const Tensor states = network.encode(input, is_token, /*is_inference=*/false);
  return network.logits(network.decode(decoder_ids, states, is_token, /*is_inference=*/false));
}

Tensor EncoderDecoder::loss(const Tensor& input, const Tensor& labels,
                            const Tensor& attention_mask) const {
  if (labels.dim() != 2 || labels.size(1) < 1)
    fail(ErrorKind::shape, "expected labels of [batch, length], got {}", to_string(labels.spec()));
  const seq2seq::Settings& s = parts_->network.s;
  const Tensor shifted = pad(labels.slice(1, 0, -1), {1, 0}, {.value = s.start_token});
  const Tensor decoder_ids = masked_fill(shifted, shifted == ignored_label, s.pad_token);
  const Tensor logits = (*this)(input, decoder_ids, attention_mask);
  return cross_entropy(logits.flatten(0, 1), labels.flatten(), {.ignore_index = ignored_label});
}

void EncoderDecoder::save(const std::string& folder) const {
  json::Object changes;
  changes["architectures"] =
      json::Value(json::Array{json::Value(std::string(parts_->network.family.class_name))});
  save_pretrained(folder, parts_->source, weights_to_save(*this), changes);
}

const Tokenizer& EncoderDecoder::tokenizer() const { return parts_->tokenizer; }
PlanCache EncoderDecoder::plans() const { return parts_->generator.plans(); }

}  // namespace weft::models
