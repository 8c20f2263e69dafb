#pragma once

#include <memory>
#include <string>

#include <weft/models/source.h>
#include <weft/nn/module.h>
#include <weft/plan.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// What `Classifier` and `ImageEncoder` share: a ViT, DINOv2, CLIP, ConvNeXt or ResNet, with its
/// preprocessing. Its parameters have the names of its checkpoint, and start frozen, in eval mode.
/// See docs/images.md.
///
/// An *image* is what `read_image` gives: u8 [height, width, 3]. The calls that take images run as
/// in eval mode whatever the mode is, and threads may make them at once.
class ImageModel : public nn::Module {
 public:
  /// Resizes, crops and normalizes an image, as the model's files say. The result is its pixels:
  /// [3, height, width], with the model's dtype and device.
  Tensor preprocess(const Tensor& image) const;

  /// The last layer's states for pixels of [batch, channels, height, width], with a gradient. A
  /// transformer gives [batch, 1 + patches, features], with the class token first, and a
  /// convolutional network [batch, features, rows, columns].
  Tensor hidden_states(const Tensor& pixels) const;

  /// Writes a folder that weft and transformers load, and timm too if it is one of timm's models.
  /// All but the weights is copied from the model's source, which must still be there.
  void save(const std::string& folder) const;

  /// The plans behind the calls that take images.
  PlanCache plans() const;

  /// What those two classes are made of.
  struct Parts;

 protected:
  explicit ImageModel(std::shared_ptr<const Parts> parts);

  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
