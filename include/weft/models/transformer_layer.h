// The one layer of all encoders and encoder-decoders. A family is a table of its parts' names and a
// few settings. See docs/own-architectures.md.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <weft/models/kv_cache.h>
#include <weft/models/loading.h>
#include <weft/nn/containers.h>
#include <weft/nn/linear.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// What a checkpoint calls the parts of an attention block, as dotted names within the layer. A
/// part without a name is left out.
struct AttentionNames {
  std::string_view norm = {};
  std::string_view query = {};
  std::string_view key = {};
  std::string_view value = {};
  std::string_view query_key_value = {};  ///< One projection in the place of those three.
  std::string_view output = {};
  std::string_view layer_scale = {};  ///< A parameter of [width] that multiplies the output.
};

/// The same for the feed-forward block, which is `down(activation(up(x)))`, or with a gate
/// `down(activation(gate(x)) * up(x))`.
struct MlpNames {
  std::string_view norm = {};
  std::string_view gate = {};
  std::string_view up = {};
  std::string_view gate_up = {};  ///< One projection in the place of those two, the gate first.
  std::string_view down = {};
  std::string_view layer_scale = {};
};

/// The blocks of a layer, in the order in which they run.
struct LayerNames {
  AttentionNames attention = {};
  AttentionNames cross_attention = {};  ///< Only the decoder of an encoder-decoder has it.
  MlpNames mlp = {};
};

struct NormSettings {
  bool is_rms = false;  ///< An RMS norm subtracts no mean, and has no bias.
  double eps = 1e-5;
  bool has_bias = true;
};

/// A layer norm or an RMS norm over a last axis of `width`.
nn::Layer make_norm(std::int64_t width, const NormSettings& settings);

/// Stochastic depth: zeroes each member of the batch with this probability, and scales the others
/// so that the mean stays.
Tensor drop_path(const Tensor& x, double probability);

/// Which projections have a bias.
struct LayerBiases {
  bool query = true;  ///< It also decides for `query_key_value`.
  bool key = true;
  bool value = true;
  bool attention_output = true;
  bool mlp = true;

  static constexpr LayerBiases none() { return {false, false, false, false, false}; }
};

/// The probabilities of dropout in training mode.
struct LayerDropout {
  double attention_weights = 0;
  double attention_output = 0;
  double activation = 0;  ///< Before `down`.
  double mlp_output = 0;
  double path = 0;  ///< Of a block's whole output for one member of the batch: stochastic depth.
};

struct LayerSettings {
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t head_features = 0;  ///< 0 stands for width / heads.
  std::int64_t inner = 0;          ///< The width inside the feed-forward block.
  Activation activation = nullptr;
  NormSettings norm = {};
  /// Each block is `x + f(norm(x))`. Otherwise it is `norm(x + f(x))`, as in BERT.
  bool is_pre_norm = false;
  LayerBiases biases = {};
  LayerDropout dropout = {};
  /// Multiplies the scores. By default it is 1 / sqrt(head_features).
  std::optional<double> scale = {};

  // These are for self-attention alone.

  bool is_causal = false;
  /// A query sees only the keys that are at most so many positions away.
  std::optional<std::int64_t> window = {};
  /// Queries and keys get a rotary embedding with this base.
  std::optional<double> rotary_base = {};
};

/// What a layer gets besides its input. Any of it may be left out.
struct LayerInputs {
  /// Bool, [batch, length]: false at the padding, which no query sees.
  Tensor is_token = {};
  /// In the place of `is_token`, for rows that hold several texts end to end: i64, [batch, length].
  /// A text is a run of one number, and sees only itself. A negative number marks padding.
  Tensor segments = {};
  /// Added to the scores of self-attention: [heads or 1, length, length]. With `segments` it needs
  /// only the length of the longest text, and each text gets its top left corner.
  Tensor position_bias = {};
  /// For the rotary embedding: [batch or 1, length]. By default they count from 0.
  Tensor positions = {};

  /// For cross-attention: what this layer's `project_memory` made of the encoder's states.
  Tensors memory = {};
  /// Bool, [batch, source length].
  Tensor memory_is_token = {};

  /// For generating: the earlier tokens, the positions and the memory come from here, and there is
  /// no dropout. Of the above only `position_bias` counts, as [heads or 1, length, room].
  KvCache* cache = nullptr;

  /// Leaves dropout out even in training mode.
  bool is_inference = false;
};

/// Self-attention, cross-attention if it has the names for that, and a feed-forward block, each
/// with a norm and a residual connection. Its projections are `nn::Linear`, so `nn::quantize`
/// applies. Make it under `nn::NoInit` if `take_weights` follows.
class TransformerLayer : public nn::Module {
 public:
  TransformerLayer(const LayerNames& names, const LayerSettings& settings);

  /// From [batch, length, width] to the same.
  Tensor operator()(const Tensor& x, const LayerInputs& inputs = {}) const;

  /// The keys and the values for cross-attention, [batch, heads, source length, features], from an
  /// encoder's states. Decoding computes them once for all its steps.
  Tensors project_memory(const Tensor& states) const;

 private:
  /// What surrounds a block.
  struct Residual {
    std::optional<nn::Layer> norm;
    Tensor layer_scale;
  };
  struct Attention {
    Residual residual;
    std::optional<nn::Linear> query, key, value, query_key_value;
    nn::Linear output;
  };
  struct Mlp {
    Residual residual;
    std::optional<nn::Linear> gate, up, gate_up;
    nn::Linear down;
  };

  Residual add_residual(std::string_view norm, std::string_view layer_scale) const;
  Attention add_attention(const AttentionNames& names) const;
  Mlp add_mlp(const MlpNames& names) const;

  Tensor forward(Tensor x, const LayerInputs& inputs) const;
  Tensor self_attention(const Tensor& x, const LayerInputs& inputs, double dropout_p) const;
  Tensor cross_attention(const Tensor& x, const LayerInputs& inputs, double dropout_p) const;
  Tensor feed_forward(const Tensor& x, double dropout_p) const;
  /// From [batch, length, heads * features] to [batch, heads, length, features].
  Tensor split_heads(const Tensor& x) const;

  LayerSettings settings_;
  Attention attention_;
  std::optional<Attention> cross_attention_;
  Mlp mlp_;
};

struct RelativeBiasOptions {
  /// Longer distances share the last bucket.
  std::int64_t max_distance = 128;
  /// Half of the buckets are for keys after the query. Otherwise those share the first bucket.
  bool is_bidirectional = true;
};

/// The position bias of T5 and MPNet, [heads, queries, keys], from a table of [buckets, heads] and
/// two vectors of positions. Short distances have a bucket each, and long ones share theirs on a
/// logarithmic scale.
Tensor relative_position_bias(const nn::Embedding& table, const Tensor& query_positions,
                              const Tensor& key_positions, const RelativeBiasOptions& options = {});

}  // namespace weft::models

#pragma GCC visibility pop
