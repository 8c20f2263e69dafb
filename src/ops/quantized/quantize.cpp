// Rounds a weight to blocks, on the host, with its format's encoder.

#include <algorithm>
#include <cmath>

#include <weft/quantized.h>
#include <weft/threads.h>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "dispatch/recorder.h"
#include "ops/quantized/format.h"

namespace weft {
namespace {

/// How many elements are converted to f32 at a time, and how many are worth a thread.
constexpr std::int64_t encoded_slab = 1 << 20;
constexpr std::int64_t encoded_grain = 1 << 11;

/// The fallbacks are llama.cpp's, so that files have the formats that their users expect.
BlockFormat format_for_rows(const BlockFormat& format, std::int64_t columns) {
  if (columns % format.block_size() == 0) return format;
  constexpr std::pair<std::string_view, std::string_view> fallbacks[] = {
      {"q2_k", "q4_0"}, {"q3_k", "q4_0"}, {"q4_k", "q5_0"},
      {"q5_k", "q5_1"}, {"q6_k", "q8_0"}, {"iq4_xs", "iq4_nl"}};
  const bool is_built_in = definition_of(format).layout.has_value();
  for (const auto& [name, fallback] : fallbacks) {
    if (is_built_in && name == format.name()) {
      return format_for_rows(BlockFormat::named(fallback), columns);
    }
  }
  return BlockFormat::named("f16");
}

void encode_slab(const Tensor& slab, const BlockFormat& format, std::uint8_t* out) {
  const Tensor floats = slab.to(Device()).to(DType::f32).contiguous();
  const std::span<const float> values = floats.span<const float>();
  const BlockFormat::Encoder& encode = format.encoder();
  const std::int64_t size = format.block_size();
  const std::int64_t bytes = format.block_bytes();
  const auto encode_blocks = [&](std::int64_t begin, std::int64_t end) {
    for (const float value : values.subspan(begin * size, (end - begin) * size)) {
      if (std::isfinite(value)) continue;
      fail(ErrorKind::argument, "a weight must be finite in f32, but this one holds {}", value);
    }
    std::fill(out + begin * bytes, out + end * bytes, 0);
    for (std::int64_t block = begin; block < end; ++block) {
      encode(values.subspan(block * size, size), std::span(out + block * bytes, bytes));
    }
  };
  parallel_for(floats.numel() / size, ceil_div(encoded_grain, size), encode_blocks);
}

/// Cuts `part` into slabs of whole rows.
void encode_rows(const Tensor& part, const BlockFormat& format, std::uint8_t* out) {
  if (part.numel() <= encoded_slab || part.dim() == 1) return encode_slab(part, format, out);
  const std::int64_t count = part.size(0);
  const std::int64_t elements_each = part.numel() / count;
  const std::int64_t bytes_each = elements_each / format.block_size() * format.block_bytes();
  const std::int64_t step = std::max<std::int64_t>(encoded_slab / elements_each, 1);
  for (std::int64_t i = 0; i < count; i += step) {
    encode_rows(step == 1 ? part.select(0, i) : part.slice(0, i, i + step), format,
                out + i * bytes_each);
  }
}

}  // namespace

QuantizedTensor quantize(const Tensor& weight, const BlockFormat& format) {
  const OpScope scope("quantize");
  if (Recording::current()) {
    fail(ErrorKind::trace, "it reads the weight's values, so call it outside a compiled function");
  }
  if (!is_floating_point(weight.dtype())) {
    fail(ErrorKind::dtype, "expected floats, got {}", weight.spec());
  }
  if (weight.dim() == 0) fail(ErrorKind::shape, "a weight needs an axis");
  if (!format.encoder()) fail(ErrorKind::argument, "the format {} has no encoder", format.name());

  const BlockFormat chosen = format_for_rows(format, weight.size(-1));
  const std::optional<DType> dtype = definition_of(chosen).dtype;
  Shape shape = weight.shape();
  if (!dtype) shape.back() = checked_mul(shape.back() / chosen.block_size(), chosen.block_bytes());
  const Tensor data = allocate_tensor(Spec(dtype.value_or(DType::u8), shape));
  encode_rows(weight.detach(), chosen, static_cast<std::uint8_t*>(address_of(data)));
  return QuantizedTensor(chosen, weight.shape(), data).to(weight.device()).packed();
}

}  // namespace weft
