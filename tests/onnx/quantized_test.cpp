#include "onnx/fixture.h"

namespace weft::test::quantized_test {
namespace {

using enum DType;

Tensor centered(const Tensor& codes, const Tensor& zero_point) {
  return codes.to(f32) - zero_point.to(f32);
}

TEST(Quantizing, RoundsToEvenAndSaturates) {
  const Tensor x = floats({-500, -3, 1, 3, 500});
  EXPECT_TRUE(matches(run_op("QuantizeLinear", {x, full({}, 2.0), integers({10}, {}, u8)}),
                      integers({0, 8, 10, 12, 255}, {5}, u8)));
  EXPECT_TRUE(matches(run_op("QuantizeLinear", {x, full({}, 2.0), integers({0}, {}, i8)}),
                      integers({-128, -2, 0, 2, 127}, {5}, i8)));
  const Tensors dynamic = run_node("DynamicQuantizeLinear", {floats({-10, 0, 500})}, {}, 21, 3);
  EXPECT_TRUE(has_values(dynamic[0], {0, 5, 255}));
  EXPECT_TRUE(has_values(dynamic[1], {2}, rounding));
  EXPECT_TRUE(has_values(dynamic[2], {5}));
}

TEST(Dequantizing, TakesAScaleForEachChannelOrBlock) {
  const Tensor codes = integers({1, 2, 3, 4}, {1, 4}, i8);
  EXPECT_TRUE(has_values(
      run_op("DequantizeLinear", {codes.view({2, 2}), floats({1, 10}), integers({0, 1}, {2}, i8)}),
      {1, 10, 3, 30}));
  EXPECT_TRUE(
      has_values(run_op("DequantizeLinear", {codes, floats({1, 10}, {1, 2})}, {{"block_size", 2}}),
                 {1, 2, 30, 40}));
}

TEST(Dequantizing, ReadsTwoSignedCodesFromEachByte) {
  using namespace onnx_bytes;
  const onnx::Model model =
      model_of(Graph()
                   .input("scale")
                   .add(5, tensor_header("codes", int4_type, {3}) + field(9, "\x8f\x07"))
                   .node("DequantizeLinear", {"codes", "scale"}, {"y"})
                   .output("y")
                   .file());
  EXPECT_TRUE(has_values(model({full({}, 2.0)})[0], {-2, -16, 14}));
}

/// Quantizes and dequantizes "x", and runs `op` on it and on a weight with a scale per channel.
onnx::Model qdq_model(const std::string& op, const Tensor& codes, const Tensor& scales, int axis,
                      const Attributes& attributes = {}) {
  return model_of(Graph()
                      .input("x")
                      .initializer("scale", full({}, 0.5))
                      .initializer("zero", integers({100}, {}, u8))
                      .initializer("codes", codes)
                      .initializer("scales", scales)
                      .node("QuantizeLinear", {"x", "scale", "zero"}, {"bytes"})
                      .node("DequantizeLinear", {"bytes", "scale", "zero"}, {"rounded"})
                      .node("DequantizeLinear", {"codes", "scales"}, {"weight"}, {{"axis", axis}})
                      .node(op, {"rounded", "weight"}, {"y"}, attributes)
                      .output("y")
                      .file());
}

TEST(Qdq, AProductRunsOnIntegerKernels) {
  manual_seed(1);
  const Tensor codes = randint(-128, 128, {40, 24}).to(i8);
  const Tensor scales = rand({24}) + 0.5;
  const onnx::Model model = qdq_model("MatMul", codes, scales, 1);
  const Tensor x = randint(-100, 156, {2, 5, 40}).to(f32) * 0.5;
  EXPECT_TRUE(matches(model({x + 0.1})[0], matmul(x, codes.to(f32)) * scales, rounding));
  EXPECT_TRUE(has(model.explain({{"x", x}}), "integer_matmul"));
  EXPECT_EQ(model.parameter_count(), 0);
}

TEST(Qdq, AConvolutionRunsOnIntegerKernelsAndPadsWithTheZeroPoint) {
  manual_seed(2);
  const Tensor codes = randint(-128, 128, {8, 3, 3, 3}).to(i8);
  const Tensor scales = rand({8}) + 0.5;
  const onnx::Model model = qdq_model("Conv", codes, scales, 0, {{"pads", Integers{1, 1, 1, 1}}});
  const Tensor x = randint(-100, 156, {2, 3, 6, 7}).to(f32) * 0.5;
  EXPECT_TRUE(matches(model({x})[0],
                      conv2d(x, codes.to(f32), {}, {.padding = 1}) * scales.view({8, 1, 1}),
                      rounding));
  EXPECT_TRUE(has(model.explain({{"x", x}}), "integer_matmul"));
}

TEST(Qdq, ScalesAlongTheSummedAxisAreAppliedBeforeTheProduct) {
  const onnx::Model model =
      qdq_model("MatMul", integers({1, 2, 3, 4}, {2, 2}, i8), floats({1, 10}), 0);
  EXPECT_TRUE(has_values(model({floats({1, 2}, {1, 2})})[0], {61, 82}));
}

TEST(IntegerOps, AreExact) {
  manual_seed(3);
  const Tensor a = randint(0, 256, {5, 33}).to(u8);
  const Tensor b = randint(-128, 128, {33, 7}).to(i8);
  const Tensor a_zero = integers({131}, {}, u8);
  const Tensor b_zeros = randint(-9, 9, {7}).to(i8);
  const Tensor sums = matmul(centered(a, a_zero), centered(b, b_zeros));
  EXPECT_TRUE(matches(run_op("MatMulInteger", {a, b, a_zero, b_zeros}), sums.to(i32)));
  EXPECT_TRUE(matches(run_op("QLinearMatMul", {a, full({}, 0.5), a_zero, b, full({7}, 0.25),
                                               b_zeros, full({}, 64.0), a_zero}),
                      clamp(round(sums / 512) + 131, 0, 255).to(u8)));

  const Tensor image = randint(0, 256, {1, 4, 5, 5}).to(u8);
  const Tensor filters = randint(0, 256, {6, 2, 2, 2}).to(u8);
  EXPECT_TRUE(matches(
      run_op("ConvInteger", {image, filters, a_zero},
             {{"group", 2}, {"pads", Integers{1, 1, 1, 1}}}),
      conv2d(centered(image, a_zero), filters.to(f32), {}, {.padding = 1, .groups = 2}).to(i32)));
}

TEST(MatMulNBits, RoundsItsInputOnlyAtAccuracyLevel4) {
  manual_seed(4);
  const Tensor codes = randint(0, 16, {16, 2, 32}).to(u8);
  const Tensor packed = codes.slice(2, 0, {}, 2) | bitwise_left_shift(codes.slice(2, 1, {}, 2), 4);
  const Tensor scales = randint(1, 9, {16, 2, 1}).to(f32) / 64;
  const Tensor x = randn({3, 64});
  const Tensor expected = linear(x, ((codes.to(f32) - 8) * scales).flatten(1));
  const auto at_level = [&](int level) {
    return model_of(Graph()
                        .input("x")
                        .initializer("weight", packed)
                        .initializer("scales", scales.flatten())
                        .node("com.microsoft::MatMulNBits", {"x", "weight", "scales"}, {"y"},
                              {{"K", 64}, {"N", 16}, {"block_size", 32}, {"accuracy_level", level}})
                        .output("y")
                        .file());
  };
  EXPECT_TRUE(matches(at_level(0)({x})[0], expected, rounding));
  EXPECT_TRUE(matches(at_level(4)({x})[0], expected, {.atol = 0.1}));
  EXPECT_TRUE(at_level(4).state_dict().contains("weight_q4_0"));
}

}  // namespace
}  // namespace weft::test::quantized_test
