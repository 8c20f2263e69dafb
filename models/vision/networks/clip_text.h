#pragma once

#include <weft/compile.h>
#include <weft/models/tokenizer.h>
#include <weft/models/transformer_layer.h>

namespace weft::models::vision {

/// CLIP's network for texts: a causal transformer, whose state at the end token is projected.
class ClipText {
 public:
  /// Adds its modules to `root`, under the names of transformers' CLIPModel.
  ClipText(const nn::Module& root, const Json& config, std::int64_t features);
  // Its compiled function refers to it.
  ClipText(const ClipText&) = delete;
  ClipText& operator=(const ClipText&) = delete;
  ~ClipText() = default;

  /// From ids of [batch, length] to [batch, features], with a gradient.
  Tensor operator()(const Tensor& ids) const;
  /// The same for texts of any lengths that finish with their end token, in packed batches. It uses
  /// no dropout, and the result is not tracked.
  Tensor features_of(const std::vector<Tokens>& texts) const;

  std::int64_t max_length() const { return positions_.weight.size(0); }

 private:
  ClipText(const nn::Module& root, const Json& tower, std::int64_t width, std::int64_t features);

  Tensor states(const Tensor& ids, const Tensor& positions, const LayerInputs& inputs) const;

  std::int64_t end_token_;
  nn::Embedding tokens_;
  nn::Embedding positions_;
  nn::ModuleList<TransformerLayer> layers_;
  nn::Layer final_norm_;
  nn::Linear projection_;
  /// It takes [3, rows, length]: the ids, their positions and their segments.
  Compiled<Tensor> packed_states_;
};

}  // namespace weft::models::vision
