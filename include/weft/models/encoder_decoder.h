#pragma once

#include <memory>
#include <string>

#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
#include <weft/nn/module.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// What `TextToText` and `Transcriber` share: a network that reads an input and writes a text, with
/// its tokenizer. Its parameters have the names that transformers gives them, and start frozen, in
/// eval mode. Generating uses no dropout in either mode.
class EncoderDecoder : public nn::Module {
 public:
  /// The logits of the token after each of `decoder_ids`, [batch, length, vocabulary]. They have a
  /// gradient, and dropout in training mode. `input` is ids of [batch, length] with a mask that is
  /// 0 at their padding, or features of audio.
  Tensor operator()(const Tensor& input, const Tensor& decoder_ids,
                    const Tensor& attention_mask = {}) const;
  /// The mean cross-entropy of `labels`, [batch, length], which the decoder reads after its start
  /// token (teacher forcing). A label of -100 is padding.
  Tensor loss(const Tensor& input, const Tensor& labels, const Tensor& attention_mask = {}) const;

  /// Writes a folder that transformers and weft load, with the tokenizer.
  void save(const std::string& folder) const;

  const Tokenizer& tokenizer() const;
  /// The decoder's plans.
  PlanCache plans() const;

  /// What the derived classes are made of.
  struct Parts;

 protected:
  explicit EncoderDecoder(std::shared_ptr<const Parts> parts);

  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
