#pragma once

#include <span>

#include <weft/models/decoder.h>

#include "text/stop_strings.h"

namespace weft::models {

/// A text while it is generated. It chooses each token by its logits, tells the callbacks, and
/// knows when to stop.
class Continuation {
 public:
  /// What the generated text is: more of the prompt's, or one of its own. A SentencePiece tokenizer
  /// drops the space at the start of the latter.
  enum class Text : std::uint8_t { continued, separate };

  /// The options have been through `Generation::with_defaults`. The cache has room for `context`
  /// tokens.
  Continuation(Tokens prompt, GenerateOptions options, std::int64_t context, Text text);

  /// The prompt, and what has been generated.
  const Tokens& tokens() const { return tokens_; }
  bool is_finished() const { return is_finished_; }
  const Completion& completion() const { return completion_; }

  /// Takes the logits that follow `tokens()`.
  void advance(const Tensor& logits);

 private:
  Tensor adjusted(const Tensor& logits) const;
  void record_logprobs(const Tensor& log_probabilities, std::int64_t token);
  /// Adds to the text, and returns whether to go on.
  bool emit(const std::string& piece);
  void finish(FinishReason reason);

  Tokens tokens_;
  GenerateOptions options_;
  std::int64_t context_;
  StopStrings stop_strings_;
  std::optional<TextStream> stream_;
  Completion completion_;
  bool is_finished_ = false;
};

/// Runs each text to its end. Each has a member of the batch, which holds a part of its prompt, or
/// none of it. Members are removed as their texts end, except for the last.
void run_to_end(Batch& batch, std::span<Continuation> texts);

}  // namespace weft::models
