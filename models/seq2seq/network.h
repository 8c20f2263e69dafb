// The one network that runs all families of encoder-decoders.

#pragma once

#include <optional>
#include <vector>

#include <weft/models/token_generator.h>
#include <weft/nn/convolution.h>

#include "seq2seq/families.h"

namespace weft::models::seq2seq {

/// The encoder or the decoder, from the embeddings on.
class Stack : public nn::Module {
 public:
  Stack(const StackNames& names, const StackSettings& settings);

  /// `positions` are [1, length]. A decoder without a cache needs the encoder's `states`.
  Tensor operator()(Tensor x, const Tensor& positions, LayerInputs inputs,
                    const Tensor& states = {}) const;
  /// For keys at the positions before `keys`. It is undefined in a family that has none.
  Tensor position_bias(const Tensor& positions, std::int64_t keys) const;

  const TransformerLayer& layer(std::int64_t index) const { return layers_[index]; }

 private:
  StackSettings s_;
  std::optional<nn::Embedding> positions_;
  std::vector<TransformerLayer> layers_;
  std::optional<nn::Embedding> relative_bias_;
  std::optional<nn::Layer> embedding_norm_;
  std::optional<nn::Layer> final_norm_;
};

enum class Head : std::uint8_t { language_model, none };

/// Its parameters have transformers' names. It is made without values for them, and `fit` gives
/// what `take_weights` needs.
class Network : public nn::Module {
 public:
  /// Whether the head is tied to the table of tokens depends on the checkpoint.
  Network(const Json& config, const StateDict& checkpoint, Head head);

  /// The checkpoint's tensors under this network's names, without copies of tied ones and without
  /// those of other heads.
  StateDict fit(const StateDict& checkpoint) const;
  /// Stores each of the decoder's matrices in 16 bits if that loses nothing. Many checkpoints in
  /// f32 were trained in 16 bits, and reading them is most of the time that a token takes.
  void narrow_decoder() const;

  /// `input` is ids of [batch, length], or spectrograms of [batch, bands, frames]. `is_token` may
  /// be undefined.
  Tensor encode(const Tensor& input, const Tensor& is_token, bool is_inference) const;
  /// The states of texts, [texts, longest, width], without dropout and without work on padding.
  Tensor encode_packed(const std::vector<Tokens>& texts) const;
  /// The decoder's last states for whole texts, as in training.
  Tensor decode(const Tensor& ids, const Tensor& states, const Tensor& is_token,
                bool is_inference) const;
  Tensor logits(const Tensor& states) const;

  // These are for a `TokenGenerator`.

  CacheLayout cache_layout() const;
  Tensor step(const Tensor& ids, KvCache& cache) const;
  Tensors project_memory(std::int64_t layer, const Tensor& states) const;

  Device device() const { return tokens_.weight.device(); }
  DType dtype() const { return nn::Weight(tokens_.weight).dtype(); }

  const Family family;
  const Settings s;

 private:
  std::string in_body(std::string_view name) const;
  /// Of the names that a checkpoint may have for the table of tokens, the first that it has.
  std::optional<std::string> table_in(const StateDict& checkpoint) const;
  Tensor embed(const Tensor& ids) const;
  Tensor embed_spectrograms(const Tensor& spectrograms) const;

  Stack encoder_;
  Stack decoder_;
  nn::Embedding tokens_;
  std::vector<nn::Conv1d> convolutions_;
  std::optional<nn::Linear> head_;
  Tensor head_bias_;
};

}  // namespace weft::models::seq2seq
