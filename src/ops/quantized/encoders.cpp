#include "ops/quantized/encoders.h"

namespace weft {

BlockFormat::Encoder built_in_encoder(std::string_view /*name*/) { return {}; }

}  // namespace weft
