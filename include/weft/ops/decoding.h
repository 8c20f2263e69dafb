#pragma once

#include <cstdint>
#include <optional>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// For decoders. Positions and lengths are integer tensors, so that one plan serves every token.

namespace weft {

struct RotaryOptions {
  /// Pair i turns by position / base^(i / pairs).
  double base = 10000;
  /// Instead, the angle of each pair at position 1. With fewer than half as many as there are
  /// features, the last features stay as they are.
  Tensor frequencies = {};
  /// Pairs are neighbours. Otherwise feature i goes with i + pairs, as in Llama.
  bool interleaved = false;
};

/// Turns pairs of the features of `x`, [..., length, features], by angles that grow with
/// `positions`, which broadcast to [..., length].
[[nodiscard]] Tensor rotary_embedding(const Tensor& x, const Tensor& positions,
                                      const RotaryOptions& options = {});

struct CachedAttentionOptions {
  /// How many keys are valid, like `position`. By default, all up to the last query's position.
  Tensor length = {};
  /// By default 1 / sqrt(the queries' last size).
  std::optional<double> scale = {};
  /// A sliding window: how many keys a query sees, counting its own. By default, all.
  std::optional<std::int64_t> window = {};
  /// Bounds each scaled score, as softcap * tanh(score / softcap).
  std::optional<double> softcap = {};
};

/// Causal attention over caches of a fixed capacity, [batch, heads, capacity, features], which may
/// have fewer heads than `query`. Query i is at `position` + i and sees the valid keys up to there.
/// `position` has no axes, or one for the batch. What the caches hold beyond that is never read.
/// For an f32 query they may be f16 or bf16.
[[nodiscard]] Tensor cached_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                                      const Tensor& position,
                                      const CachedAttentionOptions& options = {});

/// Writes new keys and values, [batch, heads, count, features], into such caches from `position`
/// on. It rounds f32 to the caches' dtype.
void update_cache(const Tensor& keys, const Tensor& values, const Tensor& new_keys,
                  const Tensor& new_values, const Tensor& position);

}  // namespace weft

#pragma GCC visibility pop
