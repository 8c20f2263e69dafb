#include "seq2seq/bart_classifier.h"

#include <weft/nn/init.h>
#include <weft/ops.h>

namespace weft::models::seq2seq {
namespace {

Network headless_network(const Json& config) {
  const nn::NoInit no_init;
  return {config, {}, Head::none};
}

nn::Linear add_head_layer(const Network& network, std::string_view name, std::int64_t outputs) {
  const nn::NoInit no_init;
  return add_at(network, name, nn::Linear(network.s.decoder.layer.width, outputs));
}

}  // namespace

BartClassifier::BartClassifier(const Network& network, const Json& config, std::int64_t labels)
    : Module(network),
      network_(network),
      dense_(add_head_layer(network, "classification_head.dense", network.s.decoder.layer.width)),
      output_(add_head_layer(network, "classification_head.out_proj", labels)),
      end_token_(config["eos_token_id"].integer(0, network.s.vocabulary - 1, 2)),
      dropout_(read_dropout(config["classifier_dropout"], 0)) {}

BartClassifier::BartClassifier(const Json& config, const Source& source,
                               const ModelOptions& options, std::int64_t labels, bool has_new_head)
    : BartClassifier(headless_network(config), config, labels) {
  const StateDict checkpoint = source.weights();
  StateDict weights = network_.fit(checkpoint);
  for (const auto& [name, tensor] : checkpoint) {
    if (name.starts_with("classification_head.")) weights[name] = tensor;
  }
  if (has_new_head)
    draw_weights(weights, *this, "classification_head", config["init_std"].positive(0.02));
  take_weights(*this, weights, source, options);
}

Tensor BartClassifier::operator()(const Tensor& ids, const Tensor& is_token,
                                  bool is_inference) const {
  const Tensor memory = network_.encode(ids, is_token, is_inference);
  const std::int64_t length = ids.size(1);
  const Tensor shifted =
      pad(ids.narrow(1, 0, length - 1), {1, 0}, {.value = network_.s.start_token});
  const Tensor states = network_.decode(shifted, memory, is_token, is_inference);

  // A text without the token gets the place -1, which `gather` refuses.
  Tensor is_end = ids == end_token_;
  if (is_token.defined()) is_end = logical_and(is_end, is_token);
  const Tensor last = amax(where(is_end, arange(length, {DType::i64, ids.device()}), -1), 1);
  const Tensor pooled =
      gather(states, 1, last.reshape({-1, 1, 1}).expand({ids.size(0), 1, states.size(2)}))
          .squeeze(1);

  const double p = is_training() && !is_inference ? dropout_ : 0;
  return output_(dropout(tanh(dense_(dropout(pooled, p))), p));
}

}  // namespace weft::models::seq2seq
