#pragma once

#include <cstdint>

#include "cpu/quantized/layout.h"

namespace weft::cpu {

struct BlockEncoder {
  /// Writes one block, in the layout of files. No value's magnitude may exceed `largest`.
  void (*encode)(const float* values, std::uint8_t* block);
  /// What the format holds at its largest scale.
  float largest;
};

BlockEncoder block_encoder(Encoding encoding);

}  // namespace weft::cpu
