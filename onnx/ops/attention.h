// What the standard's attention and ONNX Runtime's fused ones share.

#pragma once

#include "ops/definitions.h"

namespace weft::onnx {

/// [batch, length, heads * features] as [batch, heads, length, features].
Tensor split_heads(const Tensor& x, std::int64_t heads);
/// The inverse of `split_heads`.
Tensor join_heads(const Tensor& x);

/// Turns pairs of the first features of `x`, [batch, heads, length, features]. The cosines and
/// sines are [batch or 1, length, pairs].
Tensor rotated(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool is_interleaved);

/// The steps from the scores to the attention weights.
enum class ScoreStage : std::uint8_t { scaled, capped, masked, normalized };

struct Attention {
  /// Hides the keys where the bool `keeps` is false.
  void restrict_to(const Tensor& keeps);
  void add_bias(const Tensor& more);
  /// Hides the keys that lie more than `before` places before a query or `after` places after it,
  /// where those are not negative. The first query is at `offset`: a number, or one for each batch.
  void restrict_to_window(const Operand& offset, std::int64_t before, std::int64_t after);

  /// The result, and the scores at the stage `shown` if there is one.
  Tensors attend(std::optional<ScoreStage> shown = {}) const;

  // [batch, heads, length, features].
  Tensor query;
  Tensor key;
  Tensor value;
  std::optional<double> scale = {};
  double softcap = 0;
  Tensor sinks = {};  ///< For each head, one more score in each softmax.
  Tensor bias = {};
  Tensor allowed = {};
  bool is_causal = false;  ///< With an offset of 0.
};

}  // namespace weft::onnx
