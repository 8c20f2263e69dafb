// Matmul, convolution and attention on a GPU, at sizes that take each path of their kernels. The
// CPU's own kernels, in f64, say what is right.

#include <gtest/gtest.h>

#include <functional>
#include <limits>

#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::products_test {
namespace {

using Function = std::function<Tensor(const Tensors&)>;

/// Sums of their products are exact in f32, in any order.
Tensor integers(const Shape& shape) { return randint(-2, 3, shape).to(DType::f64); }
Tensor tracked(const Shape& shape) { return integers(shape).requires_grad_(); }

/// The result, and the gradients of the tracked inputs.
Tensors evaluate(const Function& function, const Tensors& given, Device device, DType dtype) {
  Tensors inputs;
  Tensors sources;
  for (const Tensor& x : given) {
    inputs.push_back(x.detach().to(x.dtype() == DType::f64 ? dtype : x.dtype()).to(device));
    if (x.requires_grad()) sources.push_back(inputs.back().requires_grad_());
  }
  Tensors results{function(inputs)};
  if (sources.empty()) return results;
  manual_seed(1);
  const Tensor pull = integers(results[0].shape()).to(dtype).to(device);
  results.append(grad(results, sources, {.grad_outputs = {pull}}));
  return results;
}

testing::AssertionResult agrees(const Function& function, const Tensors& inputs,
                                DType dtype = DType::f32, Tolerance tolerance = {.atol = 1e-9}) {
  const Tensors expected = evaluate(function, inputs, Device(), DType::f64);
  const Tensors actual = evaluate(function, inputs, test_gpu(), dtype);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    testing::AssertionResult result =
        matches(actual[i].to(Device()), expected[i].to(dtype), tolerance);
    if (!result) return result << " in result " << i;
  }
  return testing::AssertionSuccess();
}

Tensor product(const Tensors& in) { return matmul(in[0], in[1]); }
Tensor layer(const Tensors& in) { return linear(in[0], in[1], in[2]); }

TEST(GpuMatmul, CoversRaggedTilesWithEitherOperandTransposed) {
  EXPECT_TRUE(agrees(product, {tracked({70, 45}), tracked({45, 67})}));
  EXPECT_TRUE(agrees(layer, {integers({2, 10, 99}), integers({70, 99}), integers({70})}));
}

TEST(GpuMatmul, BroadcastsAnyNumberOfBatchAxes) {
  EXPECT_TRUE(agrees(product, {integers({2, 1, 3, 5, 4}), integers({4, 1, 4, 6})}));
}

TEST(GpuMatmul, MultipliesByVectors) {
  EXPECT_TRUE(agrees(product, {integers({2100}), integers({2100, 70})}));
  EXPECT_TRUE(agrees(layer, {integers({70, 2100}), integers({1, 2100}), integers({1})}));
  EXPECT_TRUE(agrees(product, {integers({140000}), integers({140000})}));
}

TEST(GpuMatmul, AddsTheBiasOnceToALongSumAndRoundsOnce) {
  const Tensors inputs{integers({3, 3000}), integers({5, 3000}), integers({5})};
  EXPECT_TRUE(agrees(layer, inputs));
  EXPECT_TRUE(agrees(layer, inputs, DType::bf16));
}

TEST(GpuMatmul, TakesSeveralPassesWhenTheDeviceIsFull) {
  EXPECT_TRUE(agrees(product, {integers({512, 2, 1030}), integers({1, 1030, 2})}));
}

TEST(GpuMatmul, KeepsEveryBitOfIntegers) {
  constexpr std::int64_t large = std::int64_t{1} << 40;
  const Tensor a = randint(-large, large, {3, 600});
  const Tensor b = randint(-large, large, {600, 2});
  const Device gpu = test_gpu();
  for (const DType dtype : {DType::i64, DType::i8}) {
    EXPECT_EQ(matmul(a.to(dtype).to(gpu), b.to(dtype).to(gpu)).to_vector<std::int64_t>(),
              matmul(a.to(dtype), b.to(dtype)).to_vector<std::int64_t>());
  }
}

Function convolution(const ConvOptions& options) {
  return [=](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); };
}

TEST(GpuConvolution, CoversRaggedTilesInEachGroup) {
  EXPECT_TRUE(agrees(convolution({.stride = {1, 2}, .padding = 1, .groups = 2}),
                     {tracked({2, 10, 13, 23}), tracked({70, 5, 3, 3}), tracked({70})}));
}

TEST(GpuConvolution, ReadsChannelsLast) {
  const auto function = [](const Tensors& in) {
    return conv2d(in[0].movedim(-1, 1), in[1], {.padding = 1}).movedim(1, -1);
  };
  EXPECT_TRUE(agrees(function, {tracked({2, 9, 11, 7}), tracked({18, 7, 3, 2})}));
}

TEST(GpuConvolution, RunsDepthwiseWithAMultiplier) {
  EXPECT_TRUE(agrees(convolution({.stride = 2, .padding = 2, .groups = 3}),
                     {tracked({2, 3, 25, 27}), tracked({6, 1, 5, 3}), tracked({6})}));
}

TEST(GpuConvolution, SlicesTheSumsOverManyTapsOrPixels) {
  EXPECT_TRUE(agrees(convolution({}), {integers({1, 70, 4, 4}), integers({2, 70, 3, 3}),  //
                                       integers({2})}));
  EXPECT_TRUE(agrees(convolution({}), {integers({2, 2, 20, 20}), tracked({2, 2, 2, 2}),  //
                                       integers({2})}));
}

TEST(GpuConvolution, GivesOnlyTheBiasToWhatATransposedKernelSkips) {
  const auto function = [](const Tensors& in) {
    return conv_transpose2d(in[0], in[1], in[2],
                            {.stride = {4, 6}, .padding = {3, 1}, .dilation = {1, 4}});
  };
  EXPECT_TRUE(agrees(function, {tracked({2, 3, 4, 3}), tracked({3, 2, 3, 5}), tracked({2})}));
}

TEST(GpuConvolution, TakesPositionsBeyond32Bits) {
  constexpr std::int64_t far = std::int64_t{1} << 32;
  EXPECT_TRUE(agrees(convolution({.stride = {far, 1}, .padding = {far, 0}}),
                     {tracked({1, 2, 3, 4}), tracked({2, 2, 2, 2}), integers({2})}));
}

/// A fourth input is the mask.
Function attention(bool is_causal) {
  return [=](const Tensors& in) {
    return scaled_dot_product_attention(
        in[0], in[1], in[2],
        {.attn_mask = in.size() > 3 ? in[3] : Tensor(), .is_causal = is_causal});
  };
}

testing::AssertionResult attends(bool is_causal, const Tensors& inputs) {
  return agrees(attention(is_causal), inputs, DType::f32, {.rtol = 2e-5, .atol = 2e-5});
}

TEST(GpuAttention, SkipsCausalTilesForGroupedQueries) {
  EXPECT_TRUE(attends(true, {tracked({2, 4, 70, 20}), tracked({2, 2, 75, 20}),  //
                             tracked({2, 2, 75, 9})}));
}

TEST(GpuAttention, MergesSlicesOfWhichSomeAreHidden) {
  const Tensor visible = arange(300) >= tensor({{0}, {150}, {299}, {300}});
  EXPECT_TRUE(attends(false, {tracked({4, 8}), tracked({300, 8}), tracked({300, 5}), visible}));
  EXPECT_TRUE(attends(true, {tracked({150, 8}), tracked({150, 8}), tracked({150, 5})}));
}

TEST(GpuAttention, ResumesItsSoftmaxInALaterPass) {
  const Tensor visible = arange(530) >= tensor({{0}, {520}});
  EXPECT_TRUE(
      attends(false, {integers({512, 2, 4}), integers({530, 4}), integers({530, 3}), visible}));
}

TEST(GpuAttention, DecodesOneQueryWithAMaskForEachHead) {
  const Tensor mask = masked_fill(integers({2, 1, 6, 1, 40}), arange(40) > 30,
                                  -std::numeric_limits<double>::infinity());
  EXPECT_TRUE(attends(
      false, {integers({2, 3, 6, 1, 8}), integers({3, 2, 40, 8}), integers({2, 40, 8}), mask}));
}

TEST(GpuAttention, TakesTheWidestHeadsThatFitATileAndWiderOnes) {
  for (const std::int64_t features : {256, 257}) {
    EXPECT_TRUE(attends(true, {integers({10, features}), integers({10, features}),  //
                               integers({10, 3})}));
  }
}

}  // namespace
}  // namespace weft::test::products_test
