#pragma once

#include "vision/networks/body.h"

namespace weft::models::vision {

/// transformers' ConvNextModel.
Body add_convnext(const nn::Module& root, const Json& config);

}  // namespace weft::models::vision
