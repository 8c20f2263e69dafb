#include "support/quantized.h"

#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include <weft/autograd.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::test {
namespace {

using BlockData = const std::uint8_t*;

template <class T>
T stored_at(BlockData bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float half_at(BlockData bytes) { return stored_at<Half>(bytes); }

/// 16 bytes hold 32 codes: first all low halves, then all high ones.
template <class Level>
void naive_nibbles(BlockData codes, float* out, const Level& level) {
  for (int j = 0; j < 16; ++j) {
    out[j] = level(codes[j] % 16, j);
    out[j + 16] = level(codes[j] / 16, j + 16);
  }
}

float iq4_level(int code) {
  constexpr std::array<float, 16> levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
  return levels[code];
}

/// Calls `visit(element, its 2 bits)` for 256 elements in 64 bytes.
template <class Visit>
void for_each_two_bits(BlockData bytes, const Visit& visit) {
  int element = 0;
  for (int half = 0; half < 2; ++half) {
    for (int shift = 0; shift < 8; shift += 2) {
      for (int j = 0; j < 32; ++j) visit(element++, (bytes[32 * half + j] >> shift) % 4);
    }
  }
}

void naive_q4_k_or_q5_k(BlockData b, bool has_fifth_bit, float* out) {
  BlockData packed = b + 4;
  BlockData codes = b + (has_fifth_bit ? 48 : 16);
  for (int group = 0; group < 8; ++group) {
    int scale = packed[group] % 64;
    int offset = packed[group + 4] % 64;
    if (group >= 4) {
      scale = packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
      offset = packed[group + 4] / 16 + packed[group] / 64 * 16;
    }
    for (int j = 0; j < 32; ++j) {
      const int byte = codes[group / 2 * 32 + j];
      int code = group % 2 == 0 ? byte % 16 : byte / 16;
      if (has_fifth_bit && (b[16 + j] & (1 << group)) != 0) code += 16;
      *out++ = half_at(b) * scale * code - half_at(b + 2) * offset;
    }
  }
}

void naive_block(std::string_view format, BlockData b, float* out) {
  const auto fifth_bit = [&](int start, int i) { return (b[start + i / 8] >> (i % 8)) % 2 * 16; };
  if (format == "q8_0") {
    for (int i = 0; i < 32; ++i) out[i] = half_at(b) * stored_at<std::int8_t>(b + 2 + i);
  } else if (format == "q4_0") {
    naive_nibbles(b + 2, out, [&](int code, int) { return half_at(b) * (code - 8); });
  } else if (format == "q4_1") {
    naive_nibbles(b + 4, out, [&](int code, int) { return half_at(b) * code + half_at(b + 2); });
  } else if (format == "q5_0") {
    naive_nibbles(b + 6, out,
                  [&](int code, int i) { return half_at(b) * (code + fifth_bit(2, i) - 16); });
  } else if (format == "q5_1") {
    naive_nibbles(b + 8, out, [&](int code, int i) {
      return half_at(b) * (code + fifth_bit(4, i)) + half_at(b + 2);
    });
  } else if (format == "q2_k") {
    for_each_two_bits(b + 16, [&](int i, int code) {
      const int offset = b[i / 16] / 16;
      out[i] = half_at(b + 80) * (b[i / 16] % 16) * code - half_at(b + 82) * offset;
    });
  } else if (format == "q3_k") {
    for_each_two_bits(b + 32, [&](int i, int code) {
      const int group = i / 16;
      const int low = group < 8 ? b[96 + group] % 16 : b[88 + group] / 16;
      const int high = (b[104 + group % 4] >> (group / 4 * 2)) % 4;
      const bool is_negative = (b[i % 32] & (1 << (i / 32))) == 0;
      out[i] = half_at(b + 108) * (16 * high + low - 32) * (is_negative ? code - 4 : code);
    });
  } else if (format == "q4_k" || format == "q5_k") {
    naive_q4_k_or_q5_k(b, format == "q5_k", out);
  } else if (format == "q6_k") {
    for_each_two_bits(b + 128, [&](int i, int high) {
      const int byte = b[(i < 128 ? 0 : 64) + i % 64];
      const int low = i % 128 < 64 ? byte % 16 : byte / 16;
      out[i] = half_at(b + 208) * stored_at<std::int8_t>(b + 192 + i / 16) * (16 * high + low - 32);
    });
  } else if (format == "iq4_nl") {
    naive_nibbles(b + 2, out, [&](int code, int) { return half_at(b) * iq4_level(code); });
  } else if (format == "iq4_xs") {
    for (std::ptrdiff_t group = 0; group < 8; ++group) {
      const int low = group % 2 == 0 ? b[4 + group / 2] % 16 : b[4 + group / 2] / 16;
      const int high = (stored_at<std::uint16_t>(b + 2) >> (2 * group)) % 4;
      naive_nibbles(b + 8 + 16 * group, out + 32 * group, [&](int code, int) {
        return half_at(b) * (16 * high + low - 32) * iq4_level(code);
      });
    }
  } else if (format == "mxfp4") {
    naive_nibbles(b + 1, out, [&](int code, int) {
      constexpr std::array<float, 8> magnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
      return std::ldexp(code < 8 ? magnitudes[code] : -magnitudes[code - 8], b[0] - 127);
    });
  } else {
    for (int i = 0; i < 12; ++i) {
      const std::ptrdiff_t entry = (b[i / 4] >> (i % 4 * 2)) % 4;
      out[i] = stored_at<BFloat16>(b + 3 + 2 * entry) * stored_at<float>(b + 11);
    }
  }
}

BlockFormat test_format(std::string_view name) {
  static const BlockFormat palette("palette", 12, 15,
                                   [](const BlockBytes& block, const tile::Value& i) {
                                     const tile::Value entry = (block.u8(i / 4) >> (i % 4 * 2)) & 3;
                                     return block.bf16(3 + 2 * entry) * block.f32(11);
                                   });
  return name == "palette" ? palette : BlockFormat::named(name);
}

std::mt19937& weight_engine() {
  static std::mt19937 engine(16);
  return engine;
}

std::vector<std::uint8_t> random_blocks(const BlockFormat& format, const Shape& shape) {
  std::vector<std::uint8_t> bytes(Spec(DType::u8, shape).numel() / format.block_size() *
                                  format.block_bytes());
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(weight_engine()());
  return bytes;
}

void make_scales_moderate(std::string_view format, std::uint8_t* block) {
  static const std::map<std::string_view, std::vector<int>> other_halves = {
      {"q4_1", {0, 2}}, {"q5_1", {0, 2}}, {"q2_k", {80, 82}}, {"q3_k", {108}},
      {"q4_k", {0, 2}}, {"q5_k", {0, 2}}, {"q6_k", {208}}};
  if (format == "mxfp4") {
    block[0] = 122 + block[0] % 4;
  } else if (format == "palette") {
    for (const int top : {4, 6, 8, 10, 14}) block[top] = (block[top] & 0x80) | 0x3F;
  } else {
    const auto found = other_halves.find(format);
    for (const int offset : found == other_halves.end() ? std::vector{0} : found->second) {
      block[offset + 1] = (block[offset + 1] & 0x87) | 0x10;  // From 2^-11 to 2^-9.
    }
  }
}

Tensor exactly_on_cpu(const Tensor& x) { return x.detach().to(Device()).to(DType::f64); }

}  // namespace

TestWeight weight_of_bytes(std::string_view format, const Shape& shape,
                           const std::vector<std::uint8_t>& bytes) {
  const BlockFormat blocks = test_format(format);
  std::vector<float> values(Spec(DType::u8, shape).numel());
  for (std::int64_t i = 0; i * blocks.block_bytes() < std::ssize(bytes); ++i) {
    naive_block(format, &bytes[i * blocks.block_bytes()], &values[i * blocks.block_size()]);
  }
  Shape in_rows = shape;
  in_rows.back() = shape.back() / blocks.block_size() * blocks.block_bytes();
  const QuantizedTensor stored(blocks, shape, tensor(bytes, in_rows));
  return {stored, tensor(values, shape).to(DType::f64)};
}

TestWeight wild_weight(std::string_view format, const Shape& shape) {
  return weight_of_bytes(format, shape, random_blocks(test_format(format), shape));
}

TestWeight random_weight(std::string_view format, const Shape& shape) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (format != to_string(dtype)) continue;
    const Tensor floats = randn(shape).to(dtype);
    return {QuantizedTensor(floats), floats.to(DType::f64)};
  }
  const BlockFormat blocks = test_format(format);
  std::vector<std::uint8_t> bytes = random_blocks(blocks, shape);
  for (std::size_t first = 0; first < bytes.size(); first += blocks.block_bytes()) {
    make_scales_moderate(format, &bytes[first]);
  }
  return weight_of_bytes(format, shape, bytes);
}

Tensor exact_activations(const Shape& shape, DType dtype, Device device) {
  std::vector<float> values(Spec(dtype, shape).numel());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_largest = i % shape.back() % 32 == 5;
    values[i] = (is_largest ? 127 : static_cast<int>(weight_engine()() % 255) - 127) / 64.0F;
  }
  return tensor(values, shape).to(dtype).to(device);
}

testing::AssertionResult is_product(const Tensor& actual, const Tensor& a, const Tensor& b,
                                    const Tensor& bias) {
  Tensor expected = matmul(exactly_on_cpu(a), exactly_on_cpu(b));
  Tensor bound = matmul(abs(exactly_on_cpu(a)), abs(exactly_on_cpu(b)));
  if (bias.defined()) {
    expected = expected + exactly_on_cpu(bias);
    bound = bound + abs(exactly_on_cpu(bias));
  }
  if (actual.dtype() != a.dtype()) return testing::AssertionFailure() << "the dtype has changed";
  const double rounding = a.dtype() == DType::f32 ? 0 : a.dtype() == DType::f16 ? 0x1p-11 : 0x1p-8;
  const double largest = bound.numel() > 0 ? amax(bound.flatten(), 0).item() : 0;
  return matches(exactly_on_cpu(actual), expected, {.rtol = rounding, .atol = 2e-6 * largest});
}

void expect_right_linear(const TestWeight& weight, const Tensor& x, bool has_gradients) {
  SCOPED_TRACE(weight.stored.format().name() + (weight.stored.is_interleaved() ? ", packed" : "") +
               " of " + to_string(weight.stored.shape()) + " with " + to_string(x.spec()));
  const Tensor input = x.detach().requires_grad_();
  const Tensor bias = exact_activations({weight.stored.size(0)}, x.dtype(), x.device());
  const Tensor y = linear(input, weight.stored, bias.requires_grad_());
  EXPECT_TRUE(is_product(y, x, weight.values.transpose(0, 1), bias));
  if (!has_gradients) return;

  const Tensor g = randn(y.shape()).to(x.dtype());
  const Tensors grads = grad({y}, {input, bias}, {.grad_outputs = {g.to(x.device())}});
  EXPECT_TRUE(is_product(grads[0], g, weight.values));
  const Tensor rows = g.unsqueeze(0).flatten(0, -2);
  EXPECT_TRUE(is_product(grads[1], ones({rows.size(0)}, {x.dtype()}), rows));
}

void expect_right_experts(const TestWeight& weight, const Tensor& x, const Tensor& chosen,
                          bool has_gradients) {
  SCOPED_TRACE(weight.stored.format().name() + (weight.stored.is_interleaved() ? ", packed" : "") +
               " with " + to_string(x.spec()) + " and " + to_string(chosen.spec()));
  // [..., k, out, in]
  const Tensor matrices =
      index_select(weight.values, 0, chosen.to(Device()).flatten()).unflatten(0, chosen.shape());
  const Tensor input = x.detach().requires_grad_();
  const Tensor y = expert_linear(input, weight.stored, chosen);
  EXPECT_TRUE(is_product(y.unsqueeze(-2), x.unsqueeze(-2), matrices.transpose(-1, -2)));
  if (!has_gradients) return;

  const Tensor g = randn(y.shape()).to(x.dtype());
  const Tensor slope = grad({y}, {input}, {.grad_outputs = {g.to(x.device())}})[0];
  if (x.size(-2) == chosen.size(-1)) {
    EXPECT_TRUE(is_product(slope.unsqueeze(-2), g.unsqueeze(-2), matrices));
  } else {
    EXPECT_TRUE(is_product(slope, g.flatten(-2).unsqueeze(-2), matrices.flatten(-3, -2)));
  }
}

}  // namespace weft::test
