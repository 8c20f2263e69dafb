#pragma once

#include <optional>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft {

struct AttentionOptions {
  /// Broadcast to [..., queries, keys]. Bool keeps the true places; floats are added to the scores.
  Tensor attn_mask = {};
  /// The probability of dropping each attention weight.
  double dropout_p = 0;
  /// Query i sees the keys up to i.
  bool is_causal = false;
  /// By default 1 / sqrt(the queries' last size).
  std::optional<double> scale = {};
};

/// softmax(q kᵀ * scale + mask) v over the last two axes, [..., heads, length, features]. With
/// fewer key and value heads than query heads, each serves a group of them. A query that sees no
/// key gives zeros.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                  const Tensor& value,
                                                  const AttentionOptions& options = {});

}  // namespace weft

#pragma GCC visibility pop
