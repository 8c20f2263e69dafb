#pragma once

#include <weft/nn/containers.h>

#include <weft/models/loading.h>

namespace weft::models {

/// From images to the logits of so many labels, laid out as transformers' ResNet is.
nn::Sequential load_resnet(const Json& config, std::int64_t labels, const Source& source,
                           const ModelOptions& options);

}  // namespace weft::models
