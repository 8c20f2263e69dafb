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
  /// Keeps the tokens that have at least this share of the most likely one's probability.
  double min_p = 0;
};

/// Chooses a token by its logits, [vocabulary]. One of -inf is never chosen. It is an error if all
/// are, or if any is NaN.
std::int64_t sample(const Tensor& logits, const SamplingOptions& options = {});

}  // namespace weft::models

#pragma GCC visibility pop
