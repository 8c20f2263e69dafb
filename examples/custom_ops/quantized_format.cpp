// A quantized format of your own: ternary weights. One function says what a block's bytes mean, and
// that gives `linear`, `embedding`, `expert_linear` and their gradients on every device.

#include <algorithm>
#include <cmath>
#include <cstring>

#include <weft/autograd.h>
#include <weft/half.h>
#include <weft/quantized.h>

#include "checking.h"

using namespace weft;

// A block is an f16 scale, and 64 codes of 2 bits that stand for -1, 0 and 1. Byte j of the codes
// holds elements j, j + 16, j + 32 and j + 48, so that neighbours are in neighbouring bytes.
constexpr std::int64_t block_size = 64;
constexpr std::int64_t block_bytes = 18;

tile::Value decode(const BlockBytes& block, const tile::Value& i) {
  const auto code = (block.u8(2 + i % 16) >> (i / 16 * 2)) & 3;
  return block.f16(0) * cast(code - 1, DType::f32);
}

// The scale is the mean magnitude.
void encode(std::span<const float> values, std::span<std::uint8_t> block) {
  float total = 0;
  for (const float value : values) total += std::abs(value);
  const Half scale(total / block_size);
  std::ranges::fill(block, 0);
  std::memcpy(block.data(), &scale, sizeof scale);
  for (int i = 0; i < block_size; ++i) {
    const int code = values[i] > scale / 2 ? 2 : values[i] < -scale / 2 ? 0 : 1;
    block[2 + i % 16] |= code << (i / 16 * 2);
  }
}

const BlockFormat ternary("ternary", block_size, block_bytes, decode, encode);

void example(Device device) {
  // These values are exact in the format: each block has one magnitude.
  const Tensor signs = randint(0, 2, {40, 2, block_size}).to(DType::f32) * 2 - 1;
  const Tensor floats = (signs * randint(1, 9, {40, 2, 1}).to(DType::f32) / 32).view({40, 128});
  const QuantizedTensor weight = quantize(floats, ternary).to(device);
  expect_close("the weight", dequantize(weight), floats);

  const Tensor x = randn({3, 128}, {.device = device}).requires_grad_();
  const Tensor y = linear(x, weight);
  expect_close("the product", y, linear(x.to(Device()), floats));
  expect_close("its gradient", backward(sum(y))[x], sum(floats, 0).expand({3, 128}));
}

int main() { return on_every_device(example); }
