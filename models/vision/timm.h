// The configs of timm's models, which name an architecture and spell out none of its settings.

#pragma once

#include <optional>

#include <weft/models/labels.h>
#include <weft/models/source.h>

#include "vision/networks/resnet.h"

namespace weft::models::vision {

/// From a name such as "resnet18" or "seresnext26t_32x4d", and the `model_args`.
ResNetSettings read_timm_settings(const Json& config);

/// The part of a config that describes the preprocessing.
Json timm_data_config(const Json& config);

Labels read_timm_labels(const Json& config, const Source& source);
/// What `save_pretrained` has to change in a config, for it to have these labels or no head.
json::Object timm_config_changes(const std::optional<Labels>& labels);

}  // namespace weft::models::vision
