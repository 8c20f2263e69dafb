// What the layers of a decoder see of earlier tokens. See docs/own-architectures.md.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

namespace weft::models {

struct KvAttentionOptions {
  /// By default 1 / sqrt(the queries' last size).
  std::optional<double> scale = {};
  /// A sliding window: how many keys a query sees, counting its own. By default, all.
  std::optional<std::int64_t> window = {};
  /// Added to the scores: [heads or 1, length, `KvCache::room()`].
  Tensor position_bias = {};
};

/// The keys and values of a decoder's layers, for one pass through them. Each call of `attend` or
/// of `attend_to_memory` is for the layer after that of the last one. `TokenGenerator` makes it.
class KvCache {
 public:
  /// The places of the tokens that are being read, i64 [1, length].
  const Tensor& positions() const { return positions_; }
  /// How many tokens it has room for at present.
  std::int64_t room() const { return layers_[0].size(3); }

  /// Stores the new keys and values, and gives causal attention over all so far. All four are
  /// [rows, heads, length, features], and the keys and values may have fewer heads.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const KvAttentionOptions& options = {});
  /// Attention over the encoder's keys and values.
  Tensor attend_to_memory(const Tensor& query, std::optional<double> scale = {});

 private:
  friend class TokenGenerator;

  KvCache(Tensor positions, std::span<const Tensor> layers, std::span<const Tensor> memory,
          Tensor memory_lengths);

  Tensor positions_;
  std::span<const Tensor> layers_;  // Each is [2, rows, heads, room, features].
  std::span<const Tensor> memory_;
  Tensor memory_lengths_;
  std::size_t next_layer_ = 0;
  std::size_t next_memory_ = 0;
};

}  // namespace weft::models

#pragma GCC visibility pop
