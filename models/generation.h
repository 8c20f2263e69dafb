#pragma once

#include <weft/models/decoder.h>

#include <weft/models/json.h>

namespace weft::models {

/// A model's own settings for generating text, from its generation_config.json or its GGUF
/// metadata. Those that choose between greedy and sampled text are the caller's to give.
class Generation {
 public:
  explicit Generation(const Source& source);

  /// What an empty prompt stands for, which may be nothing.
  const Tokens& start() const { return start_; }
  /// The most tokens that it wants after a prompt, if it says so.
  std::optional<std::int64_t> max_tokens(std::int64_t prompt_size) const;
  /// With the model's settings where the options have none. The tokens that it forces or suppresses
  /// become a part of `mask_logits`.
  GenerateOptions with_defaults(GenerateOptions options, std::int64_t prompt_size) const;

 private:
  Tokens start_;
  Tokens stop_;
  double repetition_penalty_ = 1;
  Json settings_ = Json::read_if({});
};

}  // namespace weft::models
