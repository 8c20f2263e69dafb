// Models of one node, against values worked out on paper or by weft's own ops.

#include <cmath>

#include "onnx/fixture.h"

namespace weft::test::ops_test {
namespace {

using enum DType;

TEST(Arithmetic, BroadcastsAndDividesIntegersTowardsZero) {
  EXPECT_TRUE(
      matches(run_op("Sub", {counting({2, 1}), floats({1, 3})}), floats({-1, -3, 0, -2}, {2, 2})));
  const Tensors operands = {integers({-7, 7, 7}), integers({2, -2, 2})};
  EXPECT_TRUE(matches(run_op("Div", operands), integers({-3, -3, 3})));
  EXPECT_TRUE(has_values(run_op("Mod", operands), {1, -1, 1}));
  EXPECT_TRUE(has_values(run_op("Mod", operands, {{"fmod", 1}}), {-1, 1, 1}));
  EXPECT_TRUE(matches(run_op("Pow", {floats({2, -3}), integers({3})}), floats({8, -27})));
  EXPECT_TRUE(has_values(run_op("Mean", {floats({1, 2}), floats({3}), floats({5, 7})}), {3, 4}));
  EXPECT_TRUE(has_values(run_op("Round", {floats({0.5, 1.5, -2.5})}), {0, 2, -2}));
  EXPECT_TRUE(
      matches(run_op("Cast", {floats({-1.75, 2.75})}, {{"to", 6}}), integers({-1, 2}, {2}, i32)));
}

TEST(Activations, TakeTheirAttributesAndTheirDefaults) {
  const Tensor x = floats({-4, -1, 0, 2});
  EXPECT_TRUE(has_values(run_op("LeakyRelu", {x}), {-0.04, -0.01, 0, 2}, rounding));
  EXPECT_TRUE(has_values(run_op("LeakyRelu", {x}, {{"alpha", 0.5}}), {-2, -0.5, 0, 2}));
  EXPECT_TRUE(has_values(run_op("HardSigmoid", {x}), {0, 0.3, 0.5, 0.9}, rounding));
  EXPECT_TRUE(has_values(run_op("PRelu", {x, floats({1, 2, 3, 4})}), {-4, -2, 0, 2}));
  EXPECT_TRUE(matches(run_op("Gelu", {x}, {{"approximate", "tanh"}}),
                      gelu(x, {GeluApproximation::tanh}), rounding));
  EXPECT_TRUE(matches(run_op("com.microsoft::BiasGelu", {x, x}), gelu(x * 2), rounding));
}

TEST(Opsets, SoftmaxFlattensItsInputBefore13) {
  const Tensor x = zeros({1, 2, 4});
  EXPECT_TRUE(matches(run_op("Softmax", {x}, {}, 11), x + 0.125));
  EXPECT_TRUE(matches(run_op("Softmax", {x}, {}, 13), x + 0.25));
  EXPECT_TRUE(matches(run_op("Softmax", {x}, {{"axis", 1}}, 13), x + 0.5));
}

TEST(Opsets, AttributesBecomeInputs) {
  const Tensor x = counting({2, 3});
  const Tensor clipped = floats({1, 1, 2, 3, 4, 4}, {2, 3});
  EXPECT_TRUE(matches(run_op("Clip", {x}, {{"min", 1.0}, {"max", 4.0}}, 7), clipped));
  EXPECT_TRUE(matches(run_op("Clip", {x, full({}, 1.0), full({}, 4.0)}, {}, 11), clipped));
  EXPECT_TRUE(has_values(run_op("Clip", {x, {}, full({}, 1.0)}, {}, 11), {0, 1, 1, 1, 1, 1}));

  const Attributes axes = {{"axes", Integers{1}}};
  EXPECT_TRUE(matches(run_op("ReduceSum", {x}, axes, 11), floats({3, 12}, {2, 1})));
  EXPECT_TRUE(matches(run_op("ReduceSum", {x, integers({1})}, {}, 13), floats({3, 12}, {2, 1})));
  EXPECT_TRUE(has_values(run_op("ReduceMean", {x}, axes, 17), {1, 4}));
  EXPECT_TRUE(has_values(run_op("ReduceMean", {x, integers({1})}, {}, 18), {1, 4}));
  EXPECT_EQ(run_op("Unsqueeze", {x}, axes, 11).shape(), Shape({2, 1, 3}));
  EXPECT_EQ(run_op("Unsqueeze", {x, integers({-1, 0})}, {}, 13).shape(), Shape({1, 2, 3, 1}));
  EXPECT_TRUE(
      has_values(run_op("Slice", {x}, {{"starts", Integers{1}}, {"ends", Integers{9}}, axes[0]}, 9),
                 {1, 2, 4, 5}));

  EXPECT_TRUE(throws([&] { run_op("ReduceSum", {x}, axes, 13); }, ErrorKind::unsupported,
                     {"'axes' is not understood"}));
  EXPECT_TRUE(throws([&] { run_op("ReduceMean", {x, integers({1})}, {}, 17); },
                     ErrorKind::unsupported, {"from opset 18"}));
}

TEST(Reductions, FollowTheirFlags) {
  const Tensor x = floats({1, 5, 5, -3, 0, 4}, {2, 3});
  EXPECT_TRUE(matches(run_op("ReduceSum", {x}, {{"keepdims", 0}}), full({}, 12.0)));
  EXPECT_TRUE(matches(run_op("ReduceSum", {x}, {{"noop_with_empty_axes", 1}}), x));
  EXPECT_TRUE(has_values(run_op("ReduceL1", {x, integers({0})}), {4, 5, 9}));
  EXPECT_TRUE(has_values(run_op("ArgMax", {x}, {{"axis", 1}}), {1, 2}));
  EXPECT_TRUE(has_values(run_op("ArgMax", {x}, {{"axis", 1}, {"select_last_index", 1}}), {2, 2}));
  EXPECT_TRUE(
      has_values(run_op("CumSum", {x, integers({1}, {})}, {{"exclusive", 1}, {"reverse", 1}}),
                 {10, 5, 0, 4, 4, 0}));
  const Tensors best = run_node("TopK", {x, integers({2})}, {}, 21, 2);
  EXPECT_TRUE(has_values(best[0], {5, 5, 4, 0}));
  EXPECT_TRUE(matches(best[1], integers({1, 2, 2, 1}, {2, 2})));
}

TEST(Shapes, AreRearranged) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(run_op("Reshape", {x, integers({0, 1, -1})}).shape(), Shape({2, 1, 3}));
  EXPECT_EQ(run_op("Reshape", {zeros({2, 0}), integers({0, 5})}, {{"allowzero", 1}}).shape(),
            Shape({0, 5}));
  EXPECT_EQ(run_op("Flatten", {x}, {{"axis", 0}}).shape(), Shape({1, 6}));
  EXPECT_EQ(run_op("Expand", {x, integers({4, 1, 1})}).shape(), Shape({4, 2, 3}));
  EXPECT_TRUE(has_values(run_op("Transpose", {x}), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(has_values(run_op("Trilu", {x, integers({1}, {})}), {0, 1, 2, 0, 0, 5}));
  EXPECT_TRUE(has_values(
      run_op("Slice", {x, integers({-1}), integers({INT64_MIN}), integers({1}), integers({-2})}),
      {2, 0, 5, 3}));
  const Tensors parts = run_node("Split", {counting({5})}, {{"num_outputs", 2}}, 18, 2);
  EXPECT_TRUE(has_values(parts[0], {0, 1, 2}));
  EXPECT_TRUE(has_values(parts[1], {3, 4}));
  const Tensor image = counting({1, 8, 1, 1});
  EXPECT_TRUE(
      has_values(run_op("DepthToSpace", {image}, {{"blocksize", 2}}), {0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_TRUE(has_values(run_op("DepthToSpace", {image}, {{"blocksize", 2}, {"mode", "CRD"}}),
                         {0, 1, 2, 3, 4, 5, 6, 7}));
}

TEST(Pad, HasEachMode) {
  const Tensors inputs = {floats({1, 2, 3}), integers({2, 1})};
  EXPECT_TRUE(has_values(run_op("Pad", inputs), {0, 0, 1, 2, 3, 0}));
  EXPECT_TRUE(has_values(run_op("Pad", inputs, {{"mode", "edge"}}), {1, 1, 1, 2, 3, 3}));
  EXPECT_TRUE(has_values(run_op("Pad", inputs, {{"mode", "reflect"}}), {3, 2, 1, 2, 3, 2}));
  EXPECT_TRUE(has_values(run_op("Pad", inputs, {{"mode", "wrap"}}), {2, 3, 1, 2, 3, 1}));
}

TEST(Pad, MayCropIntoThePaddingOfTheOtherSide) {
  const Tensor x = floats({1, 2, 3});
  const Tensor nine = full({}, 9.0);
  EXPECT_TRUE(has_values(run_op("Pad", {x, integers({-1, 2}), nine}), {2, 3, 9, 9}));
  EXPECT_TRUE(has_values(run_op("Pad", {x, integers({-4, 3}), nine}), {9, 9}));
  EXPECT_TRUE(has_values(run_op("Pad", {x, integers({3, -5}), nine}), {9}));
}

TEST(Indexing, CountsNegativeIndicesFromTheEnd) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(matches(run_op("Gather", {x, integers({-1, 0}, {1, 2})}, {{"axis", 1}}),
                      floats({2, 0, 5, 3}, {2, 1, 2})));
  EXPECT_TRUE(has_values(run_op("GatherElements", {x, integers({-1, 0, 1}, {1, 3})}), {3, 1, 5}));
  EXPECT_TRUE(has_values(run_op("GatherND", {x, integers({1, -1, 0, 1}, {2, 2})}), {5, 1}));
  EXPECT_TRUE(has_values(run_op("ScatterND", {x, integers({-1, 0, 1, 0}, {2, 2}), floats({10, 20})},
                                {{"reduction", "add"}}),
                         {0, 1, 2, 33, 4, 5}));
  EXPECT_TRUE(
      matches(run_op("NonZero", {floats({0, 3, 1, 0}, {2, 2})}), integers({0, 1, 1, 0}, {2, 2})));
  EXPECT_TRUE(has_values(run_op("OneHot", {integers({-1, 0}), integers({3}, {}), floats({2, 7})}),
                         {2, 2, 7, 7, 2, 2}));
}

TEST(Gemm, ScalesTransposesAndTakesAnyRank) {
  const Tensor b = floats({1, 2, 3, 4}, {2, 2});
  const Tensor c = floats({10, 20});
  const Attributes all = {{"alpha", 2.0}, {"beta", 0.5}, {"transA", 1}, {"transB", 1}};
  EXPECT_TRUE(has_values(run_op("Gemm", {counting({2, 2}), b, c}, all), {13, 26, 19, 40}));
  EXPECT_TRUE(matches(run_op("Gemm", {floats({1, 1}), b, c}), floats({14, 26})));
  EXPECT_TRUE(
      matches(run_op("Gemm", {counting({2, 1, 2}), b, c}), floats({13, 24, 21, 36}, {2, 1, 2})));
  EXPECT_TRUE(has_values(run_op("Einsum", {b, c}, {{"equation", "ij,j->i"}}), {50, 110}));
}

TEST(Conv, PadsEachSideOnItsOwn) {
  const Tensors inputs = {floats({1, 2, 3}, {1, 1, 3}), floats({1, 10}, {1, 1, 2})};
  EXPECT_TRUE(has_values(run_op("Conv", inputs, {{"pads", Integers{2, 0}}}), {0, 10, 21, 32}));
  EXPECT_TRUE(has_values(run_op("Conv", inputs, {{"auto_pad", "SAME_UPPER"}}), {21, 32, 3}));
  EXPECT_TRUE(has_values(run_op("Conv", inputs, {{"auto_pad", "SAME_LOWER"}}), {10, 21, 32}));
  EXPECT_TRUE(has_values(
      run_op("ConvTranspose", inputs, {{"strides", Integers{2}}, {"pads", Integers{1, 0}}}),
      {10, 2, 20, 3, 30}));

  manual_seed(1);
  const Tensors image = {randn({2, 4, 9, 8}), randn({6, 2, 3, 2}), randn({6})};
  const Attributes attributes = {{"group", 2},
                                 {"strides", Integers{2, 1}},
                                 {"dilations", Integers{1, 2}},
                                 {"pads", Integers{1, 0, 1, 0}}};
  EXPECT_TRUE(
      matches(run_op("Conv", image, attributes),
              conv2d(image[0], image[1], image[2],
                     {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}),
              rounding));
}

TEST(MaxPool, IgnoresPaddingAndNumbersItsWinnersAcrossChannels) {
  const Tensors results = run_node(
      "MaxPool", {floats({-1, -2, -3, -6, -5, -4}, {1, 2, 3})},
      {{"kernel_shape", Integers{2}}, {"strides", Integers{2}}, {"pads", Integers{1, 0}}}, 21, 2);
  EXPECT_TRUE(has_values(results[0], {-1, -2, -6, -4}));
  EXPECT_TRUE(has_values(results[1], {0, 1, 3, 5}));
}

TEST(AveragePool, CountsWhatHangsOverThePaddingOnlyWithDilations) {
  const auto pool = [](int counts_padding, std::int64_t kernel, std::int64_t dilation) {
    return run_op("AveragePool", {floats({6, 12, 18, 24}, {1, 1, 4})},
                  {{"kernel_shape", Integers{kernel}},
                   {"strides", Integers{2}},
                   {"dilations", Integers{dilation}},
                   {"pads", Integers{1, 1}},
                   {"ceil_mode", 1},
                   {"count_include_pad", counts_padding}});
  };
  // The last window starts at 24, and ends one place past the padding.
  EXPECT_TRUE(has_values(pool(0, 3, 1), {9, 18, 24}, rounding));
  EXPECT_TRUE(has_values(pool(1, 3, 1), {6, 18, 12}, rounding));
  EXPECT_TRUE(has_values(pool(0, 2, 2), {12, 18, 24}, rounding));
  EXPECT_TRUE(has_values(pool(1, 2, 2), {6, 18, 12}, rounding));
}

Tensor resized(const Tensor& x, double scale, const Attributes& attributes) {
  return run_op("Resize", {x.view({1, 1, -1}), {}, floats({1, 1, scale})}, attributes);
}

TEST(Resize, PlacesItsOutputsByEachTransformation) {
  const auto doubled = [](const char* transformation) {
    return resized(floats({0, 12}), 2,
                   {{"mode", "linear"}, {"coordinate_transformation_mode", transformation}});
  };
  EXPECT_TRUE(has_values(doubled("half_pixel"), {0, 3, 9, 12}, rounding));
  EXPECT_TRUE(has_values(doubled("asymmetric"), {0, 6, 12, 12}, rounding));
  EXPECT_TRUE(has_values(doubled("align_corners"), {0, 4, 8, 12}, rounding));
  EXPECT_TRUE(has_values(resized(counting({4}), 0.5, {}), {0, 2}));
  EXPECT_TRUE(
      has_values(resized(counting({4}), 0.5, {{"nearest_mode", "round_prefer_ceil"}}), {1, 3}));
  EXPECT_TRUE(has_values(run_op("Resize", {counting({2}), floats({2})}, {{"mode", "linear"}}, 10),
                         {0, 0.5, 1, 1}));
}

TEST(Resize, AlignsCornersByTheWholeSizeForAFractionalScale) {
  const Attributes corners = {{"mode", "linear"},
                              {"coordinate_transformation_mode", "align_corners"}};
  EXPECT_TRUE(has_values(resized(counting({4}), 0.6, corners), {0, 3}, rounding));
  EXPECT_TRUE(has_values(resized(counting({4}), 1.4, corners), {0, 0.75, 1.5, 2.25, 3}, rounding));
}

TEST(Norms, AgreeWithTheirFormulas) {
  manual_seed(2);
  const Tensor x = randn({2, 3, 4});
  const Tensor scale = randn({3, 4});
  const Tensor centered = x - mean(x, {1, 2}, {true});
  const Tensor variance = mean(square(centered), {1, 2}, {true});
  const Tensors layer =
      run_node("LayerNormalization", {x, scale, scale}, {{"axis", 1}, {"epsilon", 0.5}}, 17, 3);
  EXPECT_TRUE(matches(layer[0], centered / sqrt(variance + 0.5) * scale + scale, rounding));
  EXPECT_TRUE(matches(layer[1], mean(x, {1, 2}, {true}), rounding));
  EXPECT_TRUE(matches(layer[2], rsqrt(variance + 0.5), rounding));
  EXPECT_TRUE(matches(run_op("RMSNormalization", {x, scale(0)}, {}, 23),
                      x / sqrt(mean(square(x), -1, {true}) + 1e-5) * scale(0), rounding));
  EXPECT_TRUE(matches(run_op("com.microsoft::SkipLayerNormalization", {x, x, scale(0), scale(1)},
                             {{"epsilon", 0.5}}),
                      layer_norm(x + x, 4, {scale(0), scale(1), 0.5}), rounding));
  EXPECT_TRUE(has_values(run_op("BatchNormalization",
                                {floats({3, 8}, {1, 2}), floats({2, 3}), floats({10, 20}),
                                 floats({1, 2}), floats({3, 8})},
                                {{"epsilon", 1.0}}),
                         {12, 26}, rounding));
}

TEST(Attention, SharesKeysAmongHeadsAndExtendsItsPast) {
  manual_seed(3);
  const Tensor query = randn({1, 4, 2, 8});
  const Tensor keys = randn({1, 2, 5, 8});
  const Tensor values = randn({1, 2, 5, 8});
  const Tensor mask = randn({2, 5});
  const Tensors results = run_node("Attention",
                                   {query, keys.slice(2, 3), values.slice(2, 3), mask,
                                    keys.slice(2, 0, 3), values.slice(2, 0, 3)},
                                   {{"scale", 0.25}}, 23, 3);
  const Tensor scores = matmul(query, repeat_interleave(keys, 2, 1).transpose(2, 3)) * 0.25 + mask;
  EXPECT_TRUE(
      matches(results[0], matmul(softmax(scores, -1), repeat_interleave(values, 2, 1)), rounding));
  EXPECT_TRUE(matches(results[1], keys));
  EXPECT_TRUE(matches(results[2], values));
}

TEST(Lstm, OrdersItsGatesAsInputOutputForgetAndCell) {
  const std::vector<double> steps = {1, -2, 0.5};
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  std::vector<double> expected;
  double hidden = 0;
  double cell = 0;
  for (const double x : steps) {
    cell = logistic(0.3 * x + 0.7 * hidden) * cell +
           logistic(0.1 * x + 0.5 * hidden) * std::tanh(0.4 * x + 0.8 * hidden);
    hidden = logistic(0.2 * x + 0.6 * hidden) * std::tanh(cell);
    expected.push_back(hidden);
  }
  const Tensors results =
      run_node("LSTM",
               {floats(steps, {3, 1, 1}), floats({0.1, 0.2, 0.3, 0.4}, {1, 4, 1}),
                floats({0.5, 0.6, 0.7, 0.8}, {1, 4, 1})},
               {{"hidden_size", 1}}, 21, 3);
  EXPECT_EQ(results[0].shape(), Shape({3, 1, 1, 1}));
  EXPECT_TRUE(has_values(results[0], expected, rounding));
  EXPECT_TRUE(has_values(results[2], {cell}, rounding));
}

TEST(Signals, HaveTheirPartsAlongTheLastAxis) {
  const Tensor x = floats({1, 2, 3, 4}, {1, 4, 1});
  EXPECT_TRUE(has_values(run_op("DFT", {x}), {10, 0, -2, 2, -2, 0, -2, -2}, rounding));
  EXPECT_TRUE(matches(run_op("STFT", {x, integers({2}, {}), floats({1, 2})}),
                      floats({5, 0, -3, 0, 11, 0, -5, 0}, {1, 2, 2, 2}), rounding));
  EXPECT_TRUE(has_values(run_op("HannWindow", {integers({4}, {})}), {0, 0.5, 1, 0.5}, rounding));
}

TEST(Detection, SuppressesOverlapsAndAveragesRegions) {
  const Tensor boxes = floats({0, 0, 1, 1, 0, 0.1, 1, 1.1, 0, 5, 1, 6}, {1, 3, 4});
  EXPECT_TRUE(matches(run_op("NonMaxSuppression", {boxes, floats({0.8, 0.9, 0.3}, {1, 1, 3}),
                                                   integers({5}), floats({0.5})}),
                      integers({0, 0, 1, 0, 0, 2}, {2, 3})));
  // On a ramp, a region's mean is the value at its center.
  const Tensors region = {counting({1, 1, 4, 4}), floats({1, 1, 3, 3}, {1, 4}), integers({0})};
  EXPECT_TRUE(has_values(run_op("RoiAlign", region, {}, 16), {7.5}, rounding));
  EXPECT_TRUE(has_values(run_op("RoiAlign", region, {}, 10), {10}, rounding));
}

}  // namespace
}  // namespace weft::test::ops_test
