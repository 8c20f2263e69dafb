// Vision transformers: an image becomes a token for each patch, after a learned class token.

#pragma once

#include <weft/models/transformer_layer.h>

#include "vision/networks/body.h"

namespace weft::models::vision {

/// transformers' ViTModel, without its pooler.
Body add_vit(const nn::Module& root, const Json& config);
/// Its Dinov2Model.
Body add_dinov2(const nn::Module& root, const Json& config);
/// Its CLIPVisionModel, from the config of a whole CLIP.
Body add_clip_vision(const nn::Module& root, const Json& config);

/// The part of CLIP's config for the "vision" or the "text" tower.
Json clip_tower_config(const Json& config, const std::string& tower);
/// The layers of either tower, whose config defaults to this width, with heads of 64 features.
nn::ModuleList<TransformerLayer> add_clip_layers(const nn::Module& root, const Json& tower,
                                                 std::int64_t default_width, bool is_causal);

}  // namespace weft::models::vision
