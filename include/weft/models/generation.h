// What `Decoder::generate` and its relatives take and give. See docs/generation.md.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/sampling.h>
#include <weft/models/tokenizer.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Takes the tokens that have been generated and the next one's logits, f32 [vocabulary] on the
/// CPU, which it may change in place. It returns the logits to choose by, with -inf for each token
/// that it forbids.
using LogitsMask = std::function<Tensor(const Tokens& generated, const Tensor& logits)>;

/// How one text is continued.
struct GenerateOptions {
  std::int64_t max_tokens = 128;
  SamplingOptions sampling = {};
  /// Makes tokens that have come before less likely; 1 does not. By default it is the model's.
  std::optional<double> repetition_penalty = {};
  /// Each ends the text, and is left out of it. By default they are the model's.
  std::optional<Tokens> stop_tokens = {};
  /// Called with each new token. It returns whether to go on.
  std::function<bool(std::int64_t)> on_token = {};
  /// Applies after the repetition penalty, and before `sampling`.
  LogitsMask mask_logits = {};
  /// Asks for each new token's log-probability, and for so many of the most likely tokens there.
  std::optional<std::int64_t> logprobs = {};

  /// It gives `Completion::text`, and the options below need it.
  std::optional<Tokenizer> tokenizer = {};
  /// The text ends where the first of these begins. By default they are the model's.
  std::optional<std::vector<std::string>> stop_strings = {};
  /// Called with each new piece of the text, which is whole characters and has no part of a stop
  /// string. It returns whether to go on.
  std::function<bool(std::string_view)> on_text = {};
  bool skip_special_tokens = true;
};

/// One member of a batch of generations.
struct GenerateRequest {
  Tokens prompt;
  GenerateOptions options = {};
};

/// Why a generation ended.
enum class FinishReason : std::uint8_t {
  stop_token,
  stop_string,
  callback,  ///< `on_token` or `on_text` returned false.
  max_tokens,
  context_full
};

/// A token, and the natural logarithm of its probability.
struct TokenLogprob {
  std::int64_t token = 0;
  double logprob = 0;
};

/// What a generation made.
struct Completion {
  /// Without the stop token, but with the tokens that spell a stop string.
  Tokens tokens;
  /// All that `on_text` would have been given.
  std::string text;
  FinishReason finish_reason = FinishReason::max_tokens;
  /// For each of `tokens`. They are the model's own, before any penalty, mask or temperature.
  std::vector<double> logprobs;
  /// For each of `tokens`, the most likely ones in its place, in order.
  std::vector<std::vector<TokenLogprob>> top_logprobs;
  /// The prompt's length, and how much of it a `Chat` found in its cache.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
};

}  // namespace weft::models

#pragma GCC visibility pop
