#pragma once

#include <string>
#include <vector>

#include <weft/models/text_model.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Embeds texts, with the pooling that a sentence-transformers folder asks for. It has no head, so
/// its parameters have the names of a bare model such as transformers' BertModel.
class Encoder : public TextModel {
 public:
  explicit Encoder(const Source& source, const ModelOptions& options = {});

  /// An f32 row for each text, on the model's device. In a plain folder it is the mean of the
  /// tokens' states. It drops what exceeds `max_length`. A cross-encoder, whose head gives one
  /// score for a pair of texts, is refused.
  Tensor embed(const std::vector<std::string>& texts) const;

  /// The rows that `embed` makes of the last layer's states, [batch, length, width], with a
  /// gradient. The mask is as in `EncoderInputs`.
  Tensor pool(const Tensor& states, const Tensor& attention_mask = {}) const;

  /// Whether the model was trained with a classification head, which `embed` leaves out, and its
  /// folder names no pooling to take that head's place. Its rows may then say little about a text.
  bool drops_head() const;
};

}  // namespace weft::models

#pragma GCC visibility pop
