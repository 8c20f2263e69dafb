// One network for the ResNets of transformers and of timm, which differ in their names and in the
// options that they offer.

#pragma once

#include <string_view>

#include <weft/models/loading.h>

#include "vision/networks/body.h"

namespace weft::models::vision {

/// How a block weighs its channels by their means over the image.
enum class ChannelAttention : std::uint8_t { none, squeeze_and_excite, efficient };

/// What halves an image in the place of a convolution's stride.
enum class AntiAliasing : std::uint8_t { none, average, blur };

struct ResNetSettings {
  std::int64_t channels = 3;
  /// One convolution of 7 x 7, or several of 3 x 3.
  std::vector<std::int64_t> stem_widths = {64};
  bool stem_ends_in_convolution = false;  ///< And not in max pooling.
  /// The widths are those of the blocks' outputs.
  Stages stages = {};
  bool halves_first_stage = false;

  bool has_bottlenecks = true;
  bool strides_first = false;  ///< In a bottleneck's first convolution, and not in its second.
  /// A bottleneck has so many groups, each of `group_width` channels for 256 of its output.
  std::int64_t groups = 1;
  std::int64_t group_width = 64;
  bool shortcut_pools = false;  ///< It takes means in the place of a stride.
  ChannelAttention attention = ChannelAttention::none;
  std::int64_t squeeze_factor = 16;
  AntiAliasing anti_aliasing = AntiAliasing::none;
  bool has_group_norms = false;
  Activation activation = nullptr;  ///< Of the stem and of each block's sum. The rest have ReLU.

  double head_dropout = 0;
  double drop_path = 0;
  bool has_timm_names = false;
};

Body add_resnet(const nn::Module& root, const ResNetSettings& settings);

/// From the config of transformers' ResNetModel.
ResNetSettings read_resnet_settings(const Json& config);

}  // namespace weft::models::vision
