// The one network that runs all families of text encoders, with a head for any of their tasks.

#pragma once

#include <optional>

#include "networks/text_encoder/families.h"

namespace weft::models::text_encoder {

/// What a head gives its logits for.
enum class Head : std::uint8_t { none, text, token, span };

/// Each tensor is [batch, length], and all but `ids` may be undefined.
struct Input {
  Tensor ids;
  Tensor types = {};
  /// The rows of the table of positions. Rows that hold several texts need them.
  Tensor positions = {};
  Tensor is_token = {};  ///< This and the next two are as in `LayerInputs`.
  Tensor segments = {};
  bool is_inference = false;
};

class Network : public nn::Module {
 public:
  /// Its weights are yet to be loaded. `outputs` is the number of the head's logits.
  Network(const Json& config, Head kind, std::int64_t outputs);

  /// The tensors of a checkpoint that it has a use for, under its own names. The checkpoint may
  /// have another head, or none.
  StateDict fitted(const StateDict& checkpoint) const;
  /// Gives the head's last layer random weights, and its other parts those that they lack.
  void draw_head(StateDict& weights, double deviation) const;

  /// The last layer's states, [batch, length, width].
  Tensor states(const Input& input) const;
  /// The head, for states of [..., width].
  Tensor logits(Tensor x, bool is_inference) const;

  Device device() const { return tokens_.weight.device(); }
  /// The name of its class in transformers.
  std::string class_name() const;

  const Family& family;
  const Settings s;
  const Head head;

 private:
  const HeadNames& head_names() const;
  void add_head(std::int64_t outputs);
  Tensor default_positions(const Tensor& ids) const;
  Tensor dropped(const Tensor& x, double probability, bool is_inference) const;

  nn::Module body_;
  nn::Embedding tokens_;
  std::optional<nn::Embedding> positions_, types_, relative_bias_;
  std::optional<nn::Layer> embedding_norm_, final_norm_;
  std::vector<TransformerLayer> layers_;

  std::optional<nn::Linear> dense_, output_;
  std::optional<nn::Layer> head_norm_;
};

}  // namespace weft::models::text_encoder
