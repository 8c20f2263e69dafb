#pragma once

#include <span>

#include <weft/models/decoder.h>

#include "text/stop_strings.h"

namespace weft::models {

inline constexpr std::int64_t max_beams = 256;

/// Throws for options that no text can be made with. They have been through
/// `Generation::with_defaults`.
void check_generation(const GenerateOptions& options);

/// Sets the logits of these tokens to -inf, in place. Tokens outside the vocabulary have none.
void forbid(const Tensor& logits, Tokens tokens);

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
  const GenerateResult& result() const { return result_; }

  /// Takes the logits that follow `tokens()`.
  void advance(const Tensor& logits);

  // These are for a beam search, which chooses the tokens itself.

  const GenerateOptions& options() const { return options_; }
  /// The most new tokens that the options and the context allow.
  std::int64_t most_new_tokens() const;
  /// The logits to choose by after `tokens`, which start with the prompt. It may write to `logits`.
  Tensor adjusted(const Tokens& tokens, const Tensor& logits) const;
  /// Adds a token to the text, or ends that if it is a stop token.
  void accept(std::int64_t token, const Tensor& log_probabilities = {});

 private:
  void record_logprobs(const Tensor& log_probabilities, std::int64_t token);
  /// Adds to the text, and returns whether to go on.
  bool emit(const std::string& piece);
  void finish(FinishReason reason);

  Tokens tokens_;
  GenerateOptions options_;
  std::int64_t context_;
  StopStrings stop_strings_;
  std::optional<TextStream> stream_;
  GenerateResult result_;
  bool is_finished_ = false;
};

/// Runs each text to its end. Each has a member of the batch, which holds a part of its prompt, or
/// none of it. Members are removed as their texts end, except for the last.
void run_to_end(Batch& batch, std::span<Continuation> texts);

}  // namespace weft::models
