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
/// that it forbids. A beam search calls it for each beam, with log-probabilities.
using LogitsMask = std::function<Tensor(const Tokens& generated, const Tensor& logits)>;

/// When a beam search ends, once as many texts are finished as it has beams. They are
/// transformers' `early_stopping` of true, false and "never".
enum class EarlyStopping : std::uint8_t {
  at_once,
  if_unlikely,  ///< When no beam would beat the worst of them if it ended now.
  never,        ///< When no beam can beat the worst of them at any length.
};

/// Each is by default the model's, from its generation_config.json.
struct TokenSearchOptions {
  /// With more than 1, a beam search follows so many texts and gives the best. The callbacks get
  /// that one at the end.
  std::optional<std::int64_t> beams = {};
  /// A finished beam's log-probability is divided by its length to this power.
  std::optional<double> length_penalty = {};
  std::optional<EarlyStopping> early_stopping = {};
  /// No stop token is chosen before there are so many new tokens.
  std::optional<std::int64_t> min_tokens = {};
  /// No run of so many tokens comes twice. 0 allows all.
  std::optional<std::int64_t> no_repeat_ngram_size = {};
};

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
  /// Applies after the repetition penalty and `search`, and before `sampling`.
  LogitsMask mask_logits = {};
  /// Asks for each new token's log-probability, and for so many of the most likely tokens there.
  std::optional<std::int64_t> logprobs = {};

  /// It gives `GenerateResult::text`, and the options below need it.
  std::optional<Tokenizer> tokenizer = {};
  /// The text ends where the first of these begins. By default they are the model's.
  std::optional<std::vector<std::string>> stop_strings = {};
  /// Called with each new piece of the text, which is whole characters and has no part of a stop
  /// string. It returns whether to go on.
  std::function<bool(std::string_view)> on_text = {};
  bool skip_special_tokens = true;

  TokenSearchOptions search = {};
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
struct GenerateResult {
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
