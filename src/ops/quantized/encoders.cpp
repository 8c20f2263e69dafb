#include "ops/quantized/encoders.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/fail.h"
#include "cpu/quantized/encoders.h"

namespace weft {
namespace {

template <class Element>
void encode_element(const float* value, std::uint8_t* bytes) {
  const Element element(*value);
  std::memcpy(bytes, &element, sizeof element);
}

/// A value that a format cannot hold is an error, since clipping it would ruin a model in silence.
BlockFormat::Encoder checked_encoder(std::string_view format, std::size_t size, std::size_t bytes,
                                     cpu::BlockEncoder encoder) {
  return [=, name = std::string(format)](std::span<const float> values,
                                         std::span<std::uint8_t> block) {
    if (values.size() != size || block.size() != bytes) {
      fail(ErrorKind::shape, "a block of {} has {} elements and {} bytes, got {} and {}", name,
           size, bytes, values.size(), block.size());
    }
    for (const float value : values) {
      if (std::fabs(value) <= encoder.largest) continue;
      fail(ErrorKind::argument, "{} holds magnitudes up to {}, got {}", name, encoder.largest,
           value);
    }
    encoder.encode(values.data(), block.data());
  };
}

}  // namespace

BlockFormat::Encoder built_in_encoder(std::string_view name) {
  for (const cpu::BlockLayout& layout : cpu::block_layouts) {
    if (layout.name != name) continue;
    return checked_encoder(name, layout.size, layout.bytes, cpu::block_encoder(layout.encoding));
  }
  if (name == "f16") return checked_encoder(name, 1, 2, {encode_element<Half>, 65504});
  if (name == "bf16") return checked_encoder(name, 1, 2, {encode_element<BFloat16>, 0x1.FEp127F});
  if (name != "f32") return {};
  return checked_encoder(name, 1, 4, {encode_element<float>, std::numeric_limits<float>::max()});
}

}  // namespace weft
