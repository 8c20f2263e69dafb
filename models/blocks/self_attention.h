#pragma once

#include <cstdint>
#include <optional>

#include <weft/ops/attention.h>

namespace weft::models {

/// Which keys a query sees, and how. The tensors are as in `LayerInputs`.
struct SelfAttentionOptions {
  Tensor is_token = {};
  Tensor segments = {};
  Tensor position_bias = {};
  double dropout_p = 0;
  double scale = 1;
  bool is_causal = false;
  std::optional<std::int64_t> window = {};
};

/// Attention of texts to themselves, on tensors of [batch, heads, length, features]. With a window,
/// and on the CPU with segments, it does no work for keys that are out of a query's reach.
Tensor attend_to_self(const Tensor& query, const Tensor& key, const Tensor& value,
                      const SelfAttentionOptions& options);

}  // namespace weft::models
