#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <weft/models/source.h>
#include <weft/models/tokenizer.h>
#include <weft/nn/module.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Both are [batch, length].
struct EncoderInputs {
  Tensor attention_mask = {};  ///< Zero or false at padding.
  Tensor token_type_ids = {};  ///< By default 0.
};

/// What the models for tasks on texts share: a BERT, RoBERTa, XLM-R, DistilBERT, MPNet or
/// ModernBERT, with its tokenizer. Its parameters have the names that transformers gives them, and
/// start frozen, in eval mode. See docs/tasks.md.
///
/// The calls that take texts use no dropout in either mode, and threads may make them at once.
class TextModel : public nn::Module {
 public:
  /// The head's logits for ids of [batch, length], or without a head the last layer's states. They
  /// have a gradient, and dropout in training mode.
  Tensor operator()(const Tensor& ids, const EncoderInputs& inputs = {}) const;

  /// Writes a folder that transformers and weft load, with the tokenizer. All but the weights is
  /// copied from the model's source, which must still be there.
  void save(const std::string& folder) const;

  /// The most tokens that it reads at once, with the special ones.
  std::int64_t max_length() const;
  /// Whether a text exceeds that. A default prompt for embedding counts towards its length.
  bool truncates(std::string_view text) const;
  /// The same for a pair.
  bool truncates(std::string_view first, std::string_view second) const;
  const Tokenizer& tokenizer() const;
  /// The plans behind the calls that take texts.
  PlanCache plans() const;

  /// What the classes of the tasks are made of.
  struct Parts;

 protected:
  explicit TextModel(std::shared_ptr<const Parts> parts);

  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
