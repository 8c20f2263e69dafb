// The one transformer that runs all families of decoders.

#pragma once

#include <map>
#include <span>
#include <vector>

#include "networks/transformer/checkpoint.h"
#include "networks/transformer/component.h"

namespace weft::models::transformer {

/// Tokens of several texts, where they lie, and what came before them.
struct Input {
  Tensor ids;        ///< [texts, length]
  Tensor positions;  ///< [texts or 1, length]
  /// [texts or 1]. It counts the whole of a prompt that is read in parts.
  Tensor text_lengths;
  /// For each layer, the keys and values so far as [2, texts, shared heads, room, features], which
  /// gets the new ones. Without any, the texts start with these tokens.
  std::span<const Tensor> caches = {};
  /// Whether only the logits after each text's last token are wanted. It needs the caches.
  bool wants_only_last = false;
};

class Network : public nn::Module {
 public:
  /// Takes the checkpoint's weights, one at a time. They are frozen, and the mode is eval.
  Network(const Checkpoint& checkpoint, const ModelOptions& options);

  /// The logits, [texts, length or 1, vocabulary].
  Tensor operator()(const Input& input) const;

  /// The matrices of the layers, without those of experts.
  std::vector<Component*> projections();

  Device device() const { return outer_.at(Part::tokens).weight.parameter().device(); }
  DType cache_dtype() const;

  const Settings s;

 private:
  using Components = std::map<Part, Component>;

  /// An input, with what all layers derive from it.
  struct Pass {
    const Input& input;
    Tensors frequencies = {};
    Tensors sliding_frequencies = {};
  };

  /// `x` itself if there is no such norm.
  Tensor normalize(const Components& parts, Part norm, const Tensor& x) const;
  Tensors queries_keys_values(const Components& parts, const Tensor& x, bool only_last) const;
  /// With `only_last`, all tokens get keys and values, but only the last gets a result.
  Tensor attention(std::int64_t layer, const Tensor& x, const Pass& pass, bool only_last) const;
  Tensor mlp(const Components& parts, const Tensor& x) const;
  Tensor mixture_of_experts(const Components& parts, const Tensor& x) const;

  Components outer_;
  std::vector<Components> layers_;
  std::vector<Part> projection_order_;
  std::optional<Rope> rope_;
  std::optional<Rope> sliding_rope_;
  bool is_narrow_gguf_;
};

}  // namespace weft::models::transformer
