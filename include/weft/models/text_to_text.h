// Translating, summarizing and following instructions. See docs/text-to-text.md.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/encoder_decoder.h>
#include <weft/models/generation.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// All but `truncate` are as in `GenerateOptions`.
struct TextToTextOptions {
  /// By default it is the model's, or else 256.
  std::optional<std::int64_t> max_tokens = {};
  SamplingOptions sampling = {};
  TokenSearchOptions search = {};
  /// Drops what exceeds `TextToText::max_length`, which is otherwise an error.
  bool truncate = false;
  std::optional<double> repetition_penalty = {};
  std::function<bool(std::int64_t)> on_token = {};
  LogitsMask mask_logits = {};
  std::optional<std::int64_t> logprobs = {};
  std::optional<std::vector<std::string>> stop_strings = {};
  std::function<bool(std::string_view)> on_text = {};
  bool skip_special_tokens = true;
};

/// A T5, Flan-T5, mT5 or BART, which writes a text for a text. Threads may generate at once.
class TextToText : public EncoderDecoder {
 public:
  explicit TextToText(const Source& source, const ModelOptions& options = {});

  /// What the model writes for `text`.
  std::string generate(std::string_view text, const TextToTextOptions& options = {}) const;
  /// The same, with the tokens and the reason for the end. `prompt_tokens` counts those of `text`.
  GenerateResult complete(std::string_view text, const TextToTextOptions& options = {}) const;
  /// The same for each of many texts, which it batches by their lengths. It takes no `on_token` and
  /// no `on_text`.
  std::vector<GenerateResult> complete_batch(const std::vector<std::string>& texts,
                                             const TextToTextOptions& options = {}) const;

  /// The most tokens that it reads, with the special ones.
  std::int64_t max_length() const;
  /// Whether a text has more than that.
  bool truncates(std::string_view text) const;
};

}  // namespace weft::models

#pragma GCC visibility pop
