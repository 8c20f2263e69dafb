#pragma once

#include <weft/tensor.h>

#include <weft/models/json.h>

namespace weft::models {

/// What a preprocessor_config.json of transformers' ConvNextImageProcessor, which ResNets use,
/// does.
class Preprocessor {
 public:
  explicit Preprocessor(const Json& config);

  /// From u8 [height, width, 3] to f32 [3, height, width], on the CPU.
  Tensor operator()(const Tensor& image) const;

 private:
  Tensor resized(const Tensor& image) const;

  std::int64_t side_ = 0;  // 0 keeps the size.
  double crop_share_ = 1;
  bool is_cubic_ = true;
  double scale_ = 1;
  Tensor mean_;
  Tensor deviation_;
};

}  // namespace weft::models
