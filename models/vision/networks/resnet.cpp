#include "vision/networks/resnet.h"

#include <algorithm>
#include <cmath>

#include <weft/models/transformer_layer.h>
#include <weft/nn.h>
#include <weft/ops.h>

#include "fail.h"

namespace weft::models::vision {
namespace {

/// A *unit* is a convolution and its norm.
struct UnitNames {
  std::string convolution, norm;
};

/// transformers has a module for each unit.
UnitNames unit_within(const std::string& path) {
  return {path + ".convolution", path + ".normalization"};
}

/// timm has them in flat lists, with the activations and the pooling.
UnitNames unit_in_list(std::string_view list, std::size_t place) {
  return {fmt::format("{}.{}", list, place), fmt::format("{}.{}", list, place + 1)};
}

struct UnitShape {
  std::int64_t in, out, kernel;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
};

Step add_resnet_norm(const nn::Module& parent, std::string_view path, std::int64_t width,
                     const ResNetSettings& s) {
  if (s.has_group_norms) return plain_step(add_at(parent, path, nn::GroupNorm(32, width)));
  return [norm = add_at(parent, path, nn::BatchNorm2d(width))](const Tensor& x, bool is_inference) {
    if (!is_inference || !norm.is_training()) return norm(x);
    return batch_norm(x, {norm.running_mean, norm.running_var, norm.weight, norm.bias});
  };
}

Step add_resnet_convolution(const nn::Module& parent, std::string_view path,
                            const UnitShape& shape) {
  const nn::ConvOptions options = {
      .stride = shape.stride, .padding = shape.kernel / 2, .groups = shape.groups, .bias = false};
  return plain_step(add_at(parent, path, nn::Conv2d(shape.in, shape.out, shape.kernel, options)));
}

Step add_unit(const nn::Module& parent, const UnitNames& names, const UnitShape& shape,
              const ResNetSettings& s) {
  return in_turn({add_resnet_convolution(parent, names.convolution, shape),
                  add_resnet_norm(parent, names.norm, shape.out, s)});
}

Step halving_step(AntiAliasing kind) {
  return [kind](Tensor x, bool) {
    // The blur's filter, [1, 2, 1] / 4 along each axis, is the mean of two neighbours taken twice.
    if (kind == AntiAliasing::blur)
      x = avg_pool2d(pad(x, {1, 1, 1, 1}, {PadMode::reflect}), 2, {.stride = 1});
    return avg_pool2d(x, 2);
  };
}

Step add_resnet_stem(const nn::Module& root, const ResNetSettings& s) {
  const std::size_t count = s.stem_widths.size();
  std::vector<Step> steps;
  std::int64_t width = s.channels;
  for (std::size_t i = 0; i < count; ++i) {
    UnitNames names = count > 1 ? unit_in_list("conv1", 3 * i) : UnitNames{"conv1", ""};
    if (i + 1 == count) names.norm = "bn1";
    if (!s.has_timm_names) names = unit_within("embedder.embedder");
    const std::int64_t in = std::exchange(width, s.stem_widths[i]);
    steps.push_back(add_unit(root, names, {in, width, count > 1 ? 3 : 7, i == 0 ? 2 : 1}, s));
    steps.push_back(plain_step(s.activation));
  }
  if (s.stem_ends_in_convolution) {
    steps.push_back(add_unit(root, unit_in_list("maxpool", 0), {width, width, 3, 2}, s));
    steps.push_back(plain_step(s.activation));
    return in_turn(std::move(steps));
  }
  if (s.anti_aliasing != AntiAliasing::average) {
    const std::int64_t stride = s.anti_aliasing == AntiAliasing::none ? 2 : 1;
    steps.emplace_back([stride](const Tensor& x, bool) {
      return max_pool2d(x, 3, {.stride = stride, .padding = 1});
    });
  }
  if (s.anti_aliasing != AntiAliasing::none) steps.push_back(halving_step(s.anti_aliasing));
  return in_turn(std::move(steps));
}

Step add_channel_attention(const nn::Module& block, std::int64_t width, const ResNetSettings& s) {
  if (s.attention == ChannelAttention::squeeze_and_excite) {
    // The nearest multiple of 8.
    const std::int64_t inner = std::max<std::int64_t>((width / s.squeeze_factor + 4) / 8 * 8, 8);
    const auto squeeze = add_at(block, "se.fc1", nn::Conv2d(width, inner, 1));
    const auto excite = add_at(block, "se.fc2", nn::Conv2d(inner, width, 1));
    return [=](const Tensor& x, bool) {
      return x * sigmoid(excite(relu(squeeze(mean(x, {2, 3}, {.keepdim = true})))));
    };
  }
  // A convolution along the channels, with an odd kernel that grows with their logarithm.
  const std::int64_t kernel =
      std::max<std::int64_t>(static_cast<std::int64_t>((std::log2(width) + 1) / 2) | 1, 3);
  const auto mix =
      add_at(block, "se.conv", nn::Conv1d(1, 1, kernel, {.padding = kernel / 2, .bias = false}));
  return [=](const Tensor& x, bool) {
    return x * sigmoid(mix(mean(x, {2, 3}).unsqueeze(1))).transpose(1, 2).unsqueeze(3);
  };
}

/// What a block adds to its input. `whole` has the block's widths and stride.
Step add_resnet_branch(const nn::Module& block, const UnitShape& whole, const ResNetSettings& s) {
  std::vector<UnitShape> units = {{whole.in, whole.out, 3}, {whole.out, whole.out, 3}};
  if (s.has_bottlenecks) {
    const std::int64_t inner = whole.out / 4 * s.group_width / 64 * s.groups;
    units = {{whole.in, inner, 1}, {inner, inner, 3, 1, s.groups}, {inner, whole.out, 1}};
  }
  const std::size_t halving_unit = s.has_bottlenecks && !s.strides_first ? 1 : 0;
  const bool pools = whole.stride > 1 && s.anti_aliasing != AntiAliasing::none;
  if (!pools) units[halving_unit].stride = whole.stride;
  std::vector<Step> steps;
  for (std::size_t i = 0; i < units.size(); ++i) {
    const UnitNames names =
        s.has_timm_names ? UnitNames{fmt::format("conv{}", i + 1), fmt::format("bn{}", i + 1)}
                         : unit_within(fmt::format("layer.{}", i));
    steps.push_back(add_unit(block, names, units[i], s));
    if (i + 1 < units.size()) steps.push_back(plain_step(relu));
    if (i == halving_unit && pools) steps.push_back(halving_step(s.anti_aliasing));
  }
  if (s.attention != ChannelAttention::none)
    steps.push_back(add_channel_attention(block, whole.out, s));
  return in_turn(std::move(steps));
}

Step add_resnet_shortcut(const nn::Module& block, UnitShape whole, const ResNetSettings& s) {
  if (whole.in == whole.out && whole.stride == 1) return in_turn({});
  std::vector<Step> steps;
  if (s.shortcut_pools && std::exchange(whole.stride, 1) > 1) {
    steps.emplace_back([](const Tensor& x, bool) {
      return avg_pool2d(x, 2, {.ceil_mode = true, .count_include_pad = false});
    });
  }
  const UnitNames names = s.has_timm_names ? unit_in_list("downsample", s.shortcut_pools ? 1 : 0)
                                           : unit_within("shortcut");
  steps.push_back(add_unit(block, names, whole, s));
  return in_turn(std::move(steps));
}

Step add_resnet_block(const nn::Module& block, const UnitShape& whole, double drop_rate,
                      const ResNetSettings& s) {
  // The parameters come in the order of their library.
  Step shortcut = s.has_timm_names ? Step() : add_resnet_shortcut(block, whole, s);
  const Step branch = add_resnet_branch(block, whole, s);
  if (!shortcut) shortcut = add_resnet_shortcut(block, whole, s);
  const Step residual = [=, activation = s.activation](const Tensor& x, bool is_inference) {
    Tensor change = branch(x, is_inference);
    if (!is_inference && block.is_training()) change = drop_path(change, drop_rate);
    return activation(change + shortcut(x, is_inference));
  };
  return as_call_of(block, {residual});
}

}  // namespace

Body add_resnet(const nn::Module& root, const ResNetSettings& settings) {
  const Stages& stages = settings.stages;
  const bool is_timm = settings.has_timm_names;
  std::vector<Step> steps = {add_resnet_stem(root, settings)};
  std::int64_t width = settings.stem_widths.back();
  for (std::size_t number = 0; number < stages.depths.size(); ++number) {
    const nn::Module stage = module_at(root, is_timm ? fmt::format("layer{}", number + 1)
                                                     : fmt::format("encoder.stages.{}", number));
    std::vector<Step> blocks;
    for (std::int64_t block = 0; block < stages.depths[number]; ++block) {
      const bool halves_image = block == 0 && (number > 0 || settings.halves_first_stage);
      const std::int64_t in = std::exchange(width, stages.widths[number]);
      blocks.push_back(
          add_resnet_block(module_at(stage, fmt::format("{}{}", is_timm ? "" : "layers.", block)),
                           {in, width, 1, halves_image ? 2 : 1},
                           stages.drop_path_at(number, block, settings.drop_path), settings));
    }
    steps.push_back(as_call_of(stage, std::move(blocks)));
  }
  const Step states = in_turn(std::move(steps));
  const Step pooled = [](const Tensor& x, bool) { return adaptive_avg_pool2d(x, 1).flatten(1); };
  const Step head_input = in_turn({pooled, dropout_step(root, settings.head_dropout)});
  return {states, pooled, width, head_input, width};
}

ResNetSettings read_resnet_settings(const Json& config) {
  const std::string kind = config["layer_type"].text("bottleneck");
  if (kind != "bottleneck" && kind != "basic") config["layer_type"].refuse_as_unsupported();
  ResNetSettings s;
  s.channels = config["num_channels"].integer(1, max_width, 3);
  s.stem_widths = {config["embedding_size"].integer(1, max_width, 64)};
  s.stages = {{3, 4, 6, 3}, {256, 512, 1024, 2048}};
  s.stages.read(config["depths"], config["hidden_sizes"]);
  s.halves_first_stage = config["downsample_in_first_stage"].flag(false);
  s.has_bottlenecks = kind == "bottleneck";
  s.strides_first = config["downsample_in_bottleneck"].flag(false);
  s.activation = read_activation(config["hidden_act"], "relu");
  return s;
}

}  // namespace weft::models::vision
