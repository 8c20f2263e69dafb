// What is behind the public `BlockFormat`.

#pragma once

#include <optional>

#include <weft/quantized.h>

#include "cpu/quantized/layout.h"
#include "ops/portable/quantized.h"

namespace weft {

struct BlockFormat::Definition {
  std::string name;
  /// No other format of this process has it. It tells the ops of two formats apart in a plan.
  std::int64_t serial;
  std::int64_t block_size;
  std::int64_t block_bytes;
  /// For f32, f16 and bf16, which are read as tensors of that dtype.
  std::optional<DType> dtype;
  /// For all other formats.
  std::shared_ptr<const cpu::BlockDecoder> decoder;
  /// For the built-in formats that can be interleaved, and have integer kernels.
  std::optional<cpu::BlockLayout> layout;
  Encoder encoder;
  portable::QuantizedKernels kernels;
};

struct detail::FormatAccess {
  using Definition = BlockFormat::Definition;

  static const Definition& definition(const BlockFormat& format) { return *format.definition_; }
  static BlockBytes bytes(const tile::In& block) { return BlockBytes(block); }

  // The built-in formats.
  [[gnu::visibility("hidden")]] static BlockFormat of_floats(DType dtype);
  [[gnu::visibility("hidden")]] static BlockFormat of_blocks(const cpu::BlockLayout& layout,
                                                             const BlockFormat::Decoder& decode);
};

using FormatDefinition = detail::FormatAccess::Definition;

inline const FormatDefinition& definition_of(const BlockFormat& format) {
  return detail::FormatAccess::definition(format);
}

}  // namespace weft
