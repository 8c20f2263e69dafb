#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <weft/models/sampling.h>
#include <weft/models/tokenizer.h>

#pragma GCC visibility push(default)

namespace weft::models {

struct GenerateOptions {
  std::int64_t max_tokens = 128;
  SamplingOptions sampling = {};
  /// Makes tokens that have come before less likely; 1 does not. By default it is the model's.
  std::optional<double> repetition_penalty = {};
  /// Each ends the text, and is left out of it. By default they are the model's.
  std::optional<Tokens> stop_tokens = {};
  /// Called with each new token. It returns whether to go on.
  std::function<bool(std::int64_t)> on_token = {};
};

}  // namespace weft::models

#pragma GCC visibility pop
