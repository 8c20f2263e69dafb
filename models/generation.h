#pragma once

#include <weft/models/decoder.h>

#include "reading/json.h"

namespace weft::models {

/// A model's own settings for generating text, from its generation_config.json. Those that choose
/// between greedy and sampled text are the caller's to give.
class Generation {
 public:
  explicit Generation(const Source& source);

  Tokens run(const Decoder& decoder, Tokens prompt, const GenerateOptions& options) const;

 private:
  Tokens start_;
  Tokens stop_;
  double repetition_penalty_ = 1;
  Json settings_;
};

}  // namespace weft::models
