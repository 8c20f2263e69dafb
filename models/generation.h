#pragma once

#include <weft/models/decoder.h>

#include "reading/json.h"

namespace weft::models {

/// A model's own settings for generating text, from its generation_config.json or its GGUF
/// metadata. Those that choose between greedy and sampled text are the caller's to give.
class Generation {
 public:
  explicit Generation(const Source& source);

  /// What an empty prompt stands for, which may be nothing.
  const Tokens& start() const { return start_; }
  /// With the model's penalty, stop tokens and stop strings, where the options have none.
  GenerateOptions with_defaults(GenerateOptions options) const;

 private:
  Tokens start_;
  Tokens stop_;
  double repetition_penalty_ = 1;
  Json settings_ = Json::read_if({});
};

}  // namespace weft::models
