#include "vision/families.h"

#include <algorithm>
#include <utility>

#include "vision/networks/convnext.h"
#include "vision/networks/resnet.h"
#include "vision/networks/transformer.h"
#include "vision/timm.h"

namespace weft::models::vision {
namespace {

Body add_transformers_resnet(const nn::Module& root, const Json& config) {
  return add_resnet(root, read_resnet_settings(config));
}

Body add_timm_resnet(const nn::Module& root, const Json& config) {
  return add_resnet(root, read_timm_settings(config));
}

constexpr Family image_families[] = {
    {.model_type = "vit",
     .class_name = "ViT",
     .add_body = add_vit,
     .body = "vit",
     .parts = {"embeddings.", "encoder.", "layernorm.", "pooler."},
     .unused = "pooler.",
     .processor = "ViT"},
    {.model_type = "dinov2",
     .class_name = "Dinov2",
     .add_body = add_dinov2,
     .body = "dinov2",
     .parts = {"embeddings.", "encoder.", "layernorm."},
     .processor = "Bit"},
    {.model_type = "clip",
     .class_name = "CLIP",
     .add_body = add_clip_vision,
     .body = "vision_model",
     .parts = {"embeddings.", "pre_layrnorm.", "encoder.", "post_layernorm."},
     .processor = "CLIP"},
    {.model_type = "convnext",
     .class_name = "ConvNext",
     .add_body = add_convnext,
     .body = "convnext",
     .parts = {"embeddings.", "encoder.", "layernorm."},
     .processor = "ConvNext"},
    {.model_type = "resnet",
     .class_name = "ResNet",
     .add_body = add_transformers_resnet,
     .body = "resnet",
     .parts = {"embedder.", "encoder."},
     .head = "classifier.1",
     .processor = "ConvNext"},
    {.model_type = "timm_wrapper",
     .class_name = "TimmWrapper",
     .add_body = add_timm_resnet,
     .body = "",
     .parts = {"conv1.", "bn1.", "maxpool.", "layer"},
     .head = "fc"},
};

/// transformers 5 renames a ViT's parts as it loads them, so a state dict that it made has the
/// first of each pair, where its folders have the second.
constexpr std::pair<std::string_view, std::string_view> vit_renamings[] = {
    {"layers.", "encoder.layer."}, {"q_proj", "attention.query"}, {"k_proj", "attention.key"},
    {"v_proj", "attention.value"}, {"o_proj", "output.dense"},    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"}};

}  // namespace

std::string Family::name_in_body(std::string name) const {
  if (!body.empty() && name.starts_with(std::string(body) + '.')) name.erase(0, body.size() + 1);
  if (model_type == "vit" && name.starts_with("layers.")) {
    for (const auto& [from, to] : vit_renamings) {
      if (const std::size_t at = name.find(from); at != std::string::npos)
        name.replace(at, from.size(), to);
    }
  }
  const bool is_in_body = std::ranges::any_of(
      parts, [&](std::string_view part) { return !part.empty() && name.starts_with(part); });
  return is_in_body ? name : "";
}

std::vector<std::string_view> all_model_types() {
  std::vector<std::string_view> types;
  for (const Family& family : image_families) types.push_back(family.model_type);
  return types;
}

const Family& family_of(std::string_view model_type) {
  return *std::ranges::find(image_families, model_type, &Family::model_type);
}

}  // namespace weft::models::vision
