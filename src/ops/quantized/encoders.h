#pragma once

#include <string_view>

#include <weft/quantized.h>

namespace weft {

/// The encoder of the built-in format with this name in lower case. Empty if it has none.
BlockFormat::Encoder built_in_encoder(std::string_view name);

}  // namespace weft
