#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <weft/models/image_model.h>
#include <weft/models/labels.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// Gives labels to images.
class Classifier : public ImageModel {
 public:
  explicit Classifier(const Source& source, const ModelOptions& options = {});
  /// Takes the body of any model of images, and gives it a last layer with random weights. Such a
  /// model starts unfrozen, in training mode.
  static Classifier with_new_head(const Source& source, const std::vector<std::string>& labels,
                                  const ModelOptions& options = {},
                                  ProblemType problem = ProblemType::single_label);

  /// The logits, from [batch, channels, height, width] to [batch, labels]. They have a gradient,
  /// and dropout in training mode.
  Tensor operator()(const Tensor& pixels) const;

  /// The most likely labels of what `read_image` gives, in order.
  std::vector<Prediction> classify(const Tensor& image, std::int64_t count = 5) const;
  /// The same for each of several images, which may differ in size.
  std::vector<std::vector<Prediction>> classify_batch(const Tensors& images,
                                                      std::int64_t count = 5) const;

  const std::vector<std::string>& labels() const;

 private:
  explicit Classifier(std::shared_ptr<const Parts> parts) : ImageModel(std::move(parts)) {}
};

}  // namespace weft::models

#pragma GCC visibility pop
