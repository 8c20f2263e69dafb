#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <weft/models/image_model.h>
#include <weft/models/tokenizer.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Turns images into embeddings, with DINOv2, CLIP or the body of a `Classifier`'s model. CLIP also
/// embeds texts, in the same space.
class ImageEncoder : public ImageModel {
 public:
  explicit ImageEncoder(const Source& source, const ModelOptions& options = {});

  /// The embeddings, from [batch, channels, height, width] to [batch, features]. They are not
  /// normalized. They have a gradient, and dropout in training mode.
  Tensor operator()(const Tensor& pixels) const;

  /// An f32 row of length 1 for each image that `read_image` gave, on the model's device, so that
  /// the product of two rows is their cosine similarity.
  Tensor embed(const Tensors& images) const;

  /// Whether it is CLIP. For any other model, the calls below are errors.
  bool has_text_tower() const;
  /// As `embed`, for texts. Their rows can be compared with those of images.
  Tensor embed_texts(const std::vector<std::string>& texts) const;
  /// The embeddings of token ids, from [batch, length] to [batch, features], with a gradient.
  /// Whatever follows a row's end token is ignored, so padding needs no mask.
  Tensor text_features(const Tensor& ids) const;
  /// The learned factor that turns cosine similarities into logits, as a scalar with a gradient.
  Tensor similarity_scale() const;
  /// `embed_texts` reads so many tokens of a text, and drops the rest.
  std::int64_t max_length() const;
  /// Whether `embed_texts` drops some of this text.
  bool truncates(std::string_view text) const;
  const Tokenizer& tokenizer() const;
};

}  // namespace weft::models

#pragma GCC visibility pop
