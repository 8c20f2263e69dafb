#pragma once

#include <cstdint>
#include <optional>

#include <weft/ops/random.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// They apply in this order.
struct SamplingOptions {
  /// Divides the logits. 0 takes the most likely token.
  double temperature = 0;
  /// Keeps so many of the most likely tokens. 0 keeps all.
  std::int64_t top_k = 0;
  /// Keeps the fewest of the most likely tokens that have this probability together.
  double top_p = 1;
  std::optional<Generator> generator = {};
};

/// Chooses a token by its logits, [vocabulary].
std::int64_t sample(const Tensor& logits, const SamplingOptions& options = {});

}  // namespace weft::models

#pragma GCC visibility pop
