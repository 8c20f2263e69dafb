#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
#include <weft/nn/module.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Both are [batch, length].
struct EncoderInputs {
  Tensor attention_mask = {};  ///< Zero or false at padding.
  Tensor token_type_ids = {};  ///< By default 0.
};

/// A BERT model, with its tokenizer and the pooling that a sentence-transformers folder asks for.
/// Its parameters have the names of transformers' BertModel, and start frozen.
class Encoder : public nn::Module {
 public:
  explicit Encoder(const Source& source, const ModelOptions& options = {});

  /// The last layer's states, from [batch, length] to [batch, length, width]. It has a gradient,
  /// and no dropout.
  Tensor operator()(const Tensor& ids, const EncoderInputs& inputs = {}) const;

  /// An f32 row for each text, on the model's device. In a plain BERT folder it is the mean of the
  /// tokens' states. A cross-encoder, whose head gives one score for a pair of texts, is refused.
  /// Threads may call it at once.
  Tensor embed(const std::vector<std::string>& texts) const;

  /// `embed` reads so many tokens of a text, and drops the rest.
  std::int64_t max_length() const;
  /// Whether `embed` drops some of this text. The model's default prompt counts towards its length.
  bool truncates(std::string_view text) const;
  /// Whether the model was trained with a classification head, which `embed` leaves out, and its
  /// folder names no pooling to take that head's place. Its rows may then say little about a text.
  bool drops_head() const;
  const Tokenizer& tokenizer() const;

 private:
  struct Parts;

  explicit Encoder(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
