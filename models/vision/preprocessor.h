// From an image to a network's input, as the image processors of transformers and timm's
// transforms for evaluation do it.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <weft/models/json.h>
#include <weft/tensor.h>

#include "vision/resize.h"

namespace weft::models::vision {

/// A height and a width.
using ImageSize = std::array<std::int64_t, 2>;

/// One number for both, a list of two, or an object with "height" and "width".
ImageSize read_image_size(const Json& size, std::int64_t fallback);

struct Preprocessor {
  /// From a preprocessor_config.json. One that names no class has the given one, such as "ViT".
  static Preprocessor of_transformers(const Json& config, std::string_view default_class);
  /// From the `pretrained_cfg` of a config.json.
  static Preprocessor of_timm(const Json& config);

  /// From u8 [height, width, 3] to f32 [3, height, width], on the CPU.
  Tensor operator()(const Tensor& image) const;
  /// Whether all its results have one shape.
  bool has_fixed_size() const { return crop || fit == Fit::exact; }

  enum class Fit : std::uint8_t {
    none,
    exact,
    /// The shorter side becomes `size[0]`. The other keeps the proportions, and is rounded down.
    shortest_edge,
    /// The proportions stay, and the image just covers `size`.
    cover,
  };

  Fit fit = Fit::none;
  ImageSize size = {};
  Filter filter = Filter::bicubic;
  /// So much of the middle is kept.
  std::optional<ImageSize> crop = {};
  /// An odd margin is halved as torchvision does it, to the even neighbour, and not downwards.
  bool rounds_margin_to_even = false;

  double scale = 1;
  Tensor mean = {};
  Tensor deviation = {};
};

}  // namespace weft::models::vision
