#include "vision/networks/transformer.h"

#include <weft/nn.h>
#include <weft/ops.h>

#include "fail.h"
#include "vision/preprocessor.h"

namespace weft::models::vision {
namespace {

constexpr LayerNames vit_layer = {
    .attention = {.norm = "layernorm_before",
                  .query = "attention.attention.query",
                  .key = "attention.attention.key",
                  .value = "attention.attention.value",
                  .output = "attention.output.dense"},
    .mlp = {.norm = "layernorm_after", .up = "intermediate.dense", .down = "output.dense"}};

constexpr LayerNames clip_layer = {
    .attention = {.norm = "layer_norm1",
                  .query = "self_attn.q_proj",
                  .key = "self_attn.k_proj",
                  .value = "self_attn.v_proj",
                  .output = "self_attn.out_proj"},
    .mlp = {.norm = "layer_norm2", .up = "mlp.fc1", .down = "mlp.fc2"}};

/// How a family stores what makes its tokens.
struct PatchLayout {
  std::string_view class_token = "embeddings.cls_token";
  std::string_view projection = "embeddings.patch_embeddings.projection";
  std::string_view positions = "embeddings.position_embeddings";
  /// The class token is [1, 1, width] and the positions are [1, tokens, width]. Otherwise they lack
  /// the axes of size 1.
  bool has_batch_axis = true;
  bool has_bias = true;
  std::int64_t default_patch = 16;
};

/// [1 + patches, width] for another grid of patches. The class token's position stays.
Tensor interpolated_positions(const Tensor& positions, const ImageSize& from, const ImageSize& to) {
  if (from == to) return positions;
  const Tensor grid =
      positions.narrow(0, 1, from[0] * from[1]).transpose(0, 1).unflatten(1, {from[0], from[1]});
  const Tensor resized =
      interpolate(grid.unsqueeze(0).to(DType::f32), {.size = to, .mode = InterpolateMode::bicubic});
  return cat({positions.narrow(0, 0, 1),
              resized.squeeze(0).flatten(1).transpose(0, 1).to(positions.dtype())});
}

/// From pixels of any size to [batch, 1 + patches, width].
Step add_patch_tokens(const nn::Module& root, const Json& config, std::int64_t width,
                      const PatchLayout& layout) {
  const ImageSize image = read_image_size(config["image_size"], 224);
  const ImageSize patch = read_image_size(config["patch_size"], layout.default_patch);
  const ImageSize grid = {image[0] / patch[0], image[1] / patch[1]};
  const std::int64_t count = 1 + grid[0] * grid[1];
  if (count == 1) config["patch_size"].refuse("and should be at most image_size");

  const Tensor class_token = add_parameter_at(
      root, layout.class_token, empty(layout.has_batch_axis ? Shape{1, 1, width} : Shape{width}));
  const Tensor positions =
      add_parameter_at(root, layout.positions,
                       empty(layout.has_batch_axis ? Shape{1, count, width} : Shape{count, width}));
  const auto projection = add_at(root, layout.projection,
                                 nn::Conv2d(config["num_channels"].integer(1, max_width, 3), width,
                                            patch, {.stride = patch, .bias = layout.has_bias}));
  return [=](const Tensor& pixels, bool) {
    const Tensor patches = projection(pixels);
    const Tensor first = class_token.reshape({1, 1, width}).expand({pixels.size(0), 1, width});
    return cat({first, patches.flatten(2).transpose(1, 2)}, 1) +
           interpolated_positions(positions.reshape({count, width}), grid,
                                  {patches.size(2), patches.size(3)});
  };
}

/// The settings that the three families name alike.
LayerSettings read_vision_layer(const Json& config, std::int64_t default_width, double default_eps,
                                std::string_view default_activation) {
  LayerSettings s;
  s.width = config["hidden_size"].integer(1, max_width, default_width);
  s.heads = read_heads(config["num_attention_heads"], s.width, default_width / 64);
  s.inner = config["intermediate_size"].integer(1, max_width, 4 * default_width);
  s.activation = read_activation(config["hidden_act"], default_activation);
  s.norm.eps = config["layer_norm_eps"].positive(default_eps);
  s.is_pre_norm = true;
  return s;
}

/// As the list of this name in the module "encoder".
nn::ModuleList<TransformerLayer> add_vision_layers(const nn::Module& root, std::string_view name,
                                                   const Json& config, const LayerNames& names,
                                                   const LayerSettings& settings) {
  const std::int64_t count = config["num_hidden_layers"].integer(1, max_layers, 12);
  const nn::ModuleList<TransformerLayer> layers(count,
                                                [&] { return TransformerLayer(names, settings); });
  return module_at(root, "encoder").add(name, layers);
}

Step through_layers(const nn::ModuleList<TransformerLayer>& layers) {
  return [layers](Tensor x, bool is_inference) {
    for (const TransformerLayer& layer : layers) x = layer(x, {.is_inference = is_inference});
    return x;
  };
}

Tensor class_state(const Tensor& states, bool /*is_inference*/) { return states.select(1, 0); }

Tensor mean_patch_state(const Tensor& states, bool /*is_inference*/) {
  return mean(states.narrow(1, 1, states.size(1) - 1), 1);
}

/// What ViT and DINOv2 share.
Step add_vit_states(const nn::Module& root, const Json& config, const LayerNames& names,
                    LayerSettings s, std::int64_t default_patch) {
  s.biases.query = s.biases.key = s.biases.value = config["qkv_bias"].flag(true);
  s.dropout.attention_weights = read_dropout(config["attention_probs_dropout_prob"], 0);
  s.dropout.attention_output = read_dropout(config["hidden_dropout_prob"], 0);
  return in_turn({add_patch_tokens(root, config, s.width, {.default_patch = default_patch}),
                  dropout_step(root, s.dropout.attention_output),
                  through_layers(add_vision_layers(root, "layer", config, names, s)),
                  plain_step(add_at(root, "layernorm", make_norm(s.width, s.norm)))});
}

}  // namespace

Body add_vit(const nn::Module& root, const Json& config) {
  LayerSettings s = read_vision_layer(config, 768, 1e-12, "gelu");
  s.head_features = config["head_dim"].integer(1, max_width, s.width / s.heads);
  s.dropout.mlp_output = read_dropout(config["hidden_dropout_prob"], 0);
  const Step states = add_vit_states(root, config, vit_layer, s, 16);
  return {states, class_state, s.width, class_state, s.width};
}

Body add_dinov2(const nn::Module& root, const Json& config) {
  LayerSettings s = read_vision_layer(config, 768, 1e-6, "gelu");
  s.dropout.path = read_dropout(config["drop_path_rate"], 0);
  const double inner = static_cast<double>(s.width) * config["mlp_ratio"].positive(4);
  if (inner < 2 || inner > max_width)
    config["mlp_ratio"].refuse(fmt::format("and should give a width from 2 to {}", max_width));
  s.inner = static_cast<std::int64_t>(inner);

  LayerNames names = vit_layer;
  names.attention.norm = "norm1";
  names.attention.layer_scale = "layer_scale1.lambda1";
  names.mlp = {.norm = "norm2", .up = "mlp.fc1", .down = "mlp.fc2"};
  if (config["use_swiglu_ffn"].flag(false)) {
    names.mlp = {.norm = "norm2", .gate_up = "mlp.weights_in", .down = "mlp.weights_out"};
    s.inner = (s.inner * 2 / 3 + 7) / 8 * 8;
    s.activation = silu;
  }
  names.mlp.layer_scale = "layer_scale2.lambda1";

  const Step states = add_vit_states(root, config, names, s, 14);
  const Step both = [](const Tensor& x, bool is_inference) {
    return cat({class_state(x, is_inference), mean_patch_state(x, is_inference)}, 1);
  };
  return {states, class_state, s.width, both, 2 * s.width};
}

Json clip_tower_config(const Json& config, const std::string& tower) {
  // Early configs have both, and then the first counts.
  return config[tower + "_config_dict"].or_else(config[tower + "_config"]);
}

nn::ModuleList<TransformerLayer> add_clip_layers(const nn::Module& root, const Json& tower,
                                                 std::int64_t default_width, bool is_causal) {
  LayerSettings s = read_vision_layer(tower, default_width, 1e-5, "quick_gelu");
  s.dropout.attention_weights = read_dropout(tower["attention_dropout"], 0);
  s.is_causal = is_causal;
  return add_vision_layers(root, "layers", tower, clip_layer, s);
}

Body add_clip_vision(const nn::Module& root, const Json& config) {
  const Json tower = clip_tower_config(config, "vision");
  const LayerSettings s = read_vision_layer(tower, 768, 1e-5, "quick_gelu");
  constexpr PatchLayout layout = {.class_token = "embeddings.class_embedding",
                                  .projection = "embeddings.patch_embedding",
                                  .positions = "embeddings.position_embedding.weight",
                                  .has_batch_axis = false,
                                  .has_bias = false,
                                  .default_patch = 32};
  // The checkpoints have this spelling.
  const Step states = in_turn({add_patch_tokens(root, tower, s.width, layout),
                               plain_step(add_at(root, "pre_layrnorm", make_norm(s.width, s.norm))),
                               through_layers(add_clip_layers(root, tower, 768, false))});
  const Step embedding = in_turn(
      {class_state, plain_step(add_at(root, "post_layernorm", make_norm(s.width, s.norm)))});
  return {states, embedding, s.width, mean_patch_state, s.width};
}

}  // namespace weft::models::vision
