#include "vision/networks/convnext.h"

#include <weft/models/transformer_layer.h>
#include <weft/nn.h>
#include <weft/ops.h>

#include "fail.h"
#include "vision/preprocessor.h"

namespace weft::models::vision {
namespace {

Tensor channels_to_end(const Tensor& x) { return x.permute({0, 2, 3, 1}); }
Tensor channels_to_front(const Tensor& x) { return x.permute({0, 3, 1, 2}); }

nn::LayerNorm convnext_norm(std::int64_t width) { return nn::LayerNorm(width, {.eps = 1e-6}); }

/// A layer norm of each pixel's channels.
Step add_channel_norm(const nn::Module& parent, std::string_view path, std::int64_t width) {
  return [norm = add_at(parent, path, convnext_norm(width))](const Tensor& x, bool) {
    return channels_to_front(norm(channels_to_end(x)));
  };
}

Step add_convnext_block(const nn::Module& block, const Json& config, std::int64_t width,
                        double drop_rate) {
  const Tensor scale = config["layer_scale_init_value"].number(1e-6) > 0
                           ? add_parameter_at(block, "layer_scale_parameter", ones({width}))
                           : Tensor();
  const auto spatial =
      add_at(block, "dwconv", nn::Conv2d(width, width, 7, {.padding = 3, .groups = width}));
  const auto norm = add_at(block, "layernorm", convnext_norm(width));
  const auto up = add_at(block, "pwconv1", nn::Linear(width, 4 * width));
  const auto down = add_at(block, "pwconv2", nn::Linear(4 * width, width));
  const Activation activation = read_activation(config["hidden_act"], "gelu");
  const Step residual = [=](const Tensor& x, bool is_inference) {
    Tensor change = down(activation(up(norm(channels_to_end(spatial(x))))));
    if (scale.defined()) change = change * scale;
    if (!is_inference && block.is_training()) change = drop_path(change, drop_rate);
    return x + channels_to_front(change);
  };
  return as_call_of(block, {residual});
}

}  // namespace

Body add_convnext(const nn::Module& root, const Json& config) {
  Stages stages = {{3, 3, 9, 3}, {96, 192, 384, 768}};
  stages.read(config["depths"], config["hidden_sizes"]);
  const std::int64_t count = std::ssize(stages.depths);
  if (config["num_stages"].integer(1, max_layers, 4) != count)
    config["num_stages"].refuse(fmt::format("and there are depths for {} stages", count));
  const double drop_rate = read_dropout(config["drop_path_rate"], 0);

  const Ints patch = read_image_size(config["patch_size"], 4);
  const nn::Conv2d patches(config["num_channels"].integer(1, max_width, 3), stages.widths[0], patch,
                           {.stride = patch});
  std::vector<Step> steps = {plain_step(add_at(root, "embeddings.patch_embeddings", patches)),
                             add_channel_norm(root, "embeddings.layernorm", stages.widths[0])};
  for (std::size_t number = 0; number < stages.depths.size(); ++number) {
    const nn::Module stage = module_at(root, fmt::format("encoder.stages.{}", number));
    const std::int64_t width = stages.widths[number];
    std::vector<Step> parts;
    if (number > 0) {
      const std::int64_t before = stages.widths[number - 1];
      parts.push_back(add_channel_norm(stage, "downsampling_layer.0", before));
      parts.push_back(plain_step(
          add_at(stage, "downsampling_layer.1", nn::Conv2d(before, width, 2, {.stride = 2}))));
    }
    for (std::int64_t block = 0; block < stages.depths[number]; ++block) {
      parts.push_back(add_convnext_block(module_at(stage, fmt::format("layers.{}", block)), config,
                                         width, stages.drop_path_at(number, block, drop_rate)));
    }
    steps.push_back(as_call_of(stage, std::move(parts)));
  }

  const std::int64_t width = stages.widths.back();
  const nn::LayerNorm norm = add_at(
      root, "layernorm", nn::LayerNorm(width, {.eps = config["layer_norm_eps"].positive(1e-12)}));
  const Step pooled = [norm](const Tensor& x, bool) { return norm(mean(x, {2, 3})); };
  const Step states = in_turn(std::move(steps));
  return {states, pooled, width, pooled, width};
}

}  // namespace weft::models::vision
