// The integer kernels of each instruction set, against the formats' tile functions.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include <weft/weft.h>

#include "cpu/emulated_x86.h"
#include "cpu/quantized/product.h"
#include "cpu/thread_count.h"
#include "support/expect.h"

namespace weft::test::quantized_test {
namespace {

std::vector<const cpu::IntegerKernels*> all_kernels() {
  std::vector<const cpu::IntegerKernels*> all = cpu::usable_integer_kernels();
  all.insert(all.end(), {&emulated_avx_vnni, &emulated_avx512_vnni});
  return all;
}

/// Blocks of any bytes that give weights of a moderate size. Row 0 has all its other bits set and
/// row 1 none, which are the codes that come nearest to overflowing a sum.
QuantizedTensor random_weight(const cpu::BlockLayout& layout, std::int64_t rows,
                              std::int64_t depth) {
  const std::int64_t blocks = depth / layout.size;
  const Tensor bytes = randint(0, 256, {rows, blocks, layout.bytes}).to(DType::u8);
  bytes(0).fill_(255);
  bytes(1).fill_(0);
  using enum cpu::Encoding;
  const cpu::Encoding kind = layout.encoding;
  const int halves =
      kind == q4_1 || kind == q5_1 || kind == q2_k || kind == q4_k || kind == q5_k ? 2 : 1;
  const int first = kind == q2_k || kind == q3_k || kind == q6_k ? layout.bytes - 2 * halves : 0;
  const Tensor exponents =
      kind == mxfp4 ? bytes.narrow(2, 0, 1) : bytes.narrow(2, first, 2 * halves).slice(2, 1, {}, 2);
  const Tensor signs = randint(0, kind == mxfp4 ? 1 : 2, exponents.shape()) * 128;
  exponents.copy_(
      (randint(0, 8, exponents.shape()) + (kind == mxfp4 ? 120 : 32) + signs).to(DType::u8));
  return {BlockFormat::named(layout.name), {rows, depth}, bytes.flatten(1)};
}

/// Activations that rounding leaves as they are. Those of token 0 all have the largest magnitude.
Tensor exact_activations(std::int64_t tokens, std::int64_t depth) {
  const Tensor integers = randint(-127, 128, {tokens, depth / 32, 32}).to(DType::f32);
  integers.select(2, 5).fill_(127);
  integers(0).fill_(-127);
  return (integers * pow(2, randint(-9, -5, {tokens, depth / 32, 1}).to(DType::f32))).flatten(1);
}

Tensor product(const cpu::IntegerKernels& kernels, const cpu::BlockLayout& layout, const Tensor& x,
               const QuantizedTensor& weight, const Tensor& bias = {}) {
  Tensor y = empty({x.size(0), weight.size(0)});
  const cpu::QuantizedProduct problem = {
      .layout = layout,
      .weight = static_cast<const std::byte*>(weight.data().const_data_ptr()),
      .is_interleaved = weight.is_interleaved(),
      .tokens = x.size(0),
      .outputs = weight.size(0),
      .depth = weight.size(1),
      .x = x.data<const float>(),
      .x_stride = x.size(1),
      .bias = bias.defined() ? bias.data<const float>() : nullptr,
      .y = y.data<float>()};
  cpu::multiply_quantized({&problem, 1}, kernels);
  return y;
}

/// Whether `y` is x times the weight, up to the rounding of f32 sums.
testing::AssertionResult is_product(const Tensor& y, const Tensor& x,
                                    const QuantizedTensor& weight) {
  const Tensor w = dequantize(weight).to(DType::f64);
  const Tensor error = abs(y.to(DType::f64) - linear(x.to(DType::f64), w));
  const double worst = amax(error / (linear(abs(x).to(DType::f64), abs(w)) + 1e-3)).item();
  if (worst < 1e-6) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "a relative error of " << worst;
}

TEST(IntegerKernels, MultiplyEachFormatExactlyOnEachInstructionSet) {
  for (const cpu::BlockLayout& layout : cpu::block_layouts) {
    const QuantizedTensor weight = random_weight(layout, 19, layout.size == 32 ? 96 : 512).packed();
    for (const cpu::IntegerKernels* kernels : all_kernels()) {
      for (const std::int64_t tokens : {1, 2 + static_cast<int>(layout.encoding) % 6}) {
        const Tensor x = exact_activations(tokens, weight.size(1));
        EXPECT_TRUE(is_product(product(*kernels, layout, x, weight), x, weight))
            << layout.name << ", " << tokens << " tokens";
      }
    }
  }
}

TEST(IntegerKernels, CoverAnyShapeInEitherLayout) {
  std::mt19937 random(3);
  for (int round = 0; round < 52; ++round) {
    const cpu::BlockLayout& layout = cpu::block_layouts[round % cpu::block_layouts.size()];
    const std::int64_t tokens = std::array{1, 5, 13, 200}[round % 4];
    const auto rows = static_cast<std::int64_t>(2 + random() % (tokens > 13 ? 70 : 200));
    const auto depth =
        static_cast<std::int64_t>(layout.size * (1 + random() % (1280 / layout.size)));
    const QuantizedTensor weight = random_weight(layout, rows, depth);
    const Tensor x = exact_activations(tokens, depth);
    const cpu::IntegerKernels& kernels = cpu::best_integer_kernels();
    const Tensor y = product(kernels, layout, x, weight.packed());
    EXPECT_TRUE(is_product(y, x, weight)) << round;
    EXPECT_TRUE(matches(product(kernels, layout, x, weight), y)) << round;
  }
}

TEST(IntegerKernels, CoverEachOutputWithTilesOfTwoPanels) {
  const cpu::BlockLayout layout = cpu::layout_of(cpu::Encoding::q4_0);
  for (const std::int64_t rows : {16, 40, 70, 150}) {
    const QuantizedTensor weight = random_weight(layout, rows, 32);
    for (const std::int64_t tokens : {1, 3, 13}) {
      const Tensor x = exact_activations(tokens, 32);
      for (const QuantizedTensor& each : {weight, weight.packed()}) {
        EXPECT_TRUE(is_product(product(emulated_avx512_vnni, layout, x, each), x, weight));
      }
    }
  }
}

TEST(IntegerKernels, GiveATokenTheSameBitsAloneInABatchAndOnAnyThreads) {
  for (const cpu::BlockLayout& layout : cpu::block_layouts) {
    const QuantizedTensor weight = random_weight(layout, 200, 768).packed();
    const Tensor x = randn({20, 768});
    const Tensor bias = randn({200});
    const cpu::IntegerKernels& kernels = cpu::best_integer_kernels();
    const Tensor together = product(kernels, layout, x, weight, bias);
    const ThreadCount threads(3);
    EXPECT_TRUE(matches(product(kernels, layout, x.narrow(0, 7, 1), weight, bias),
                        together.narrow(0, 7, 1)));
    const double size = amax(abs(together)).item();
    EXPECT_TRUE(
        matches(together - bias, product(kernels, layout, x, weight), {.atol = 1e-6 * size}));
  }
}

TEST(IntegerKernels, RoundEachActivationToAPartIn254OfItsBlocksLargest) {
  const cpu::BlockLayout layout = cpu::layout_of(cpu::Encoding::q8_0);
  const Tensor blocks = zeros({64, 2, 34}, {.dtype = DType::u8});
  blocks.select(2, 1).fill_(0x3C);  // A scale of 1.
  blocks.narrow(2, 2, 32).copy_(eye(64).view({64, 2, 32}).to(DType::u8));
  const QuantizedTensor identity(BlockFormat::named("q8_0"), {64, 64}, blocks.flatten(1));
  const Tensor x = randn({5, 64}) * tensor({{1e-30}, {1e-3}, {0.0}, {1.0}, {1e30}});
  const Tensor y = product(cpu::best_integer_kernels(), layout, x, identity);
  const Tensor bound = amax(abs(x).view({5, 2, 32}), -1, {.keepdim = true}) / 253.9;
  EXPECT_TRUE(all(abs(y - x).view({5, 2, 32}) <= bound).item<bool>());
}

TEST(IntegerKernels, GiveNanOnlyToTheTokenThatIsNotFinite) {
  const cpu::BlockLayout layout = cpu::layout_of(cpu::Encoding::q4_0);
  const Tensor x = randn({3, 64});
  x(0, 40).fill_(NAN);
  x(2, 3).fill_(-INFINITY);
  const Tensor y = product(cpu::best_integer_kernels(), layout, x, random_weight(layout, 4, 64));
  EXPECT_TRUE(has_values(sum(isnan(y), 1), {4, 0, 4}));
}

}  // namespace
}  // namespace weft::test::quantized_test
