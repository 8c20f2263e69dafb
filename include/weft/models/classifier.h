#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <weft/models/labels.h>
#include <weft/models/source.h>
#include <weft/nn/module.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A ResNet that labels images. Its parameters have the names that transformers gives them, and
/// start frozen, in eval mode.
class Classifier : public nn::Module {
 public:
  explicit Classifier(const Source& source, const ModelOptions& options = {});

  /// The logits, from [batch, channels, height, width] to [batch, labels]. It has a gradient.
  Tensor operator()(const Tensor& pixels) const;

  /// Resizes, crops and normalizes what `read_image` gives, as the model's preprocessor_config.json
  /// says. The result is [3, height, width], with the model's dtype and device.
  Tensor preprocess(const Tensor& image) const;

  /// The most likely labels of what `read_image` gives, in order. Threads may call it at once.
  std::vector<Prediction> classify(const Tensor& image, std::int64_t count = 5) const;

  const std::vector<std::string>& labels() const;

 private:
  struct Parts;

  explicit Classifier(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft::models

#pragma GCC visibility pop
