// The ways in which plans save a convolution's multiplications, against eager f64.

#include <cmath>
#include <limits>

#include "plan/fixture.h"

namespace weft::test::plan_convolution_test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Takes and gives [batch, time, channels], in the dtype of its input.
struct SequenceConvolution {
  Tensor operator()(const Tensor& x) const {
    const Tensor y = conv1d(x.transpose(1, 2), weight.to(x.dtype()), bias.to(x.dtype()), options);
    return leaky_relu(y).transpose(1, 2).contiguous();
  }

  Tensor weight;
  Tensor bias;
  ConvOptions options;
};

TEST(Winograd1d, TakesAnyKernelDilationAndPadding) {
  manual_seed(1);
  for (const auto [kernel, dilation, padding, in, out, batch] :
       std::vector<std::array<std::int64_t, 6>>{{3, 1, 1, 32, 32, 1},
                                                {4, 2, 9, 32, 48, 2},
                                                {5, 3, 0, 48, 32, 1},
                                                {6, 1, 2, 32, 144, 1},
                                                {7, 5, 15, 32, 32, 3},
                                                {9, 12, 48, 32, 32, 1},
                                                {11, 1, 5, 32, 32, 1},
                                                {3, 60, 60, 32, 32, 1}}) {
    const SequenceConvolution layer{randn({out, in, kernel}) / std::sqrt(in * kernel),
                                    randn({out}),
                                    {.padding = padding, .dilation = dilation}};
    const Tensor x = randn({batch, 10 * (kernel + 4) * dilation + in * kernel + 1, in});
    const Tensor result = compile(layer)(x);
    EXPECT_TRUE(matches(result, layer(x.to(DType::f64)).to(DType::f32), {2e-5, 2e-5})) << kernel;
    const ThreadLimit alone(1);
    EXPECT_TRUE(equal(compile(layer)(x), result)) << kernel;
  }
}

TEST(Winograd1d, KeepsOutliersInsideTheirWindows) {
  manual_seed(2);
  const SequenceConvolution layer{
      randn({32, 32, 7}) / 15, zeros({32}), {.padding = 6, .dilation = 2}};
  const Tensor x = randn({1, 600, 32});
  x.select(1, 50).select(1, 3).fill_(infinity);
  x.select(1, 120).select(1, 1).fill_(NAN);
  x.select(1, 200).select(1, 7).fill_(1e12);
  x.narrow(1, 300, 40).fill_(0);
  x.narrow(1, 400, 40).mul_(1e-9);
  const Tensor result = compile(layer)(x);
  const Tensor expected = layer(x.to(DType::f64)).to(DType::f32);
  EXPECT_TRUE(matches(result, expected, {2e-5, 2e-5}));
  EXPECT_TRUE(equal(result.narrow(1, 306, 28), zeros({1, 28, 32})));
  EXPECT_TRUE(
      matches(result.narrow(1, 406, 28) * 1e9, expected.narrow(1, 406, 28) * 1e9, {2e-5, 2e-5}));
}

TEST(Winograd1d, AppliesAWeightThatIsNotFiniteDirectly) {
  manual_seed(3);
  const SequenceConvolution layer{randn({32, 32, 3}) / 10, zeros({32}), {}};
  layer.weight.flatten().select(0, 500).fill_(infinity);
  const Tensor x = randn({1, 300, 32});
  EXPECT_TRUE(matches(compile(layer)(x), layer(x.to(DType::f64)).to(DType::f32), {2e-5, 2e-5}));
}

TEST(Depthwise, SlidesAnyUsualKernelOverAnyImage) {
  manual_seed(6);
  for (const std::int64_t width : {3, 5, 7}) {
    for (const std::int64_t stride : {1, 2}) {
      for (const auto [side, padding, channels] : std::vector<std::array<std::int64_t, 3>>{
               {7, 0, 16}, {2, 3, 37}, {21, 1, 48}, {9, 11, 17}}) {
        const Tensor weight = randn({channels, 1, 9 - width, width});
        const Tensor bias = randn({channels});
        const ConvOptions options = {.stride = stride, .padding = padding, .groups = channels};
        const auto layer = [&](const Tensor& x) {
          const Tensor y =
              conv2d(x.movedim(-1, 1), weight.to(x.dtype()), bias.to(x.dtype()), options);
          return (stride == 1 ? relu(y) : silu(y)).movedim(1, -1).contiguous();
        };
        const Tensor x = randn({2, side + 1, side, channels});
        EXPECT_TRUE(
            matches(compile(layer)(x), layer(x.to(DType::f64)).to(DType::f32), {1e-5, 1e-5}))
            << width << " " << stride << " " << side;
      }
    }
  }
}

TEST(Upsampling, ComesAfterAPointwiseConvolution) {
  manual_seed(4);
  const Tensor weight = randn({24, 64 + 8 + 80, 1, 1}) / 12;
  const Tensor bias = randn({24});
  const Tensors images = {randn({2, 64, 3, 4}), randn({2, 8, 12, 16}), randn({2, 80, 6, 8})};
  Tensors exact;
  for (const Tensor& image : images) exact.push_back(image.to(DType::f64));
  using enum InterpolateMode;
  for (const InterpolateMode mode : {nearest, bilinear, bicubic}) {
    const auto head = [&](const Tensors& x) {
      const InterpolateOptions options = {.size = {12, 16}, .mode = mode};
      const Tensor all = cat({interpolate(x[0], options), x[1], interpolate(x[2], options)}, 1);
      return Tensors{relu(conv2d(all, weight.to(all.dtype()), bias.to(all.dtype())))};
    };
    const auto compiled = compile(head);
    EXPECT_TRUE(matches(compiled(images)[0], head(exact)[0].to(DType::f32), {1e-5, 1e-5}));
    const std::string plan = compiled.plan(images).explain();
    EXPECT_EQ(plan.find("[2, 152"), std::string::npos) << plan;
    EXPECT_NE(plan.find("f32[2, 24, 3, 4]"), std::string::npos) << plan;
  }
}

TEST(Upsampling, StaysWhereItsResultIsNeeded) {
  manual_seed(5);
  const Tensor weight = randn({16, 64, 1, 1}) / 8;
  const auto both = [&](const Tensors& x) {
    const Tensor large = interpolate(x[0], {.size = {8, 8}, .mode = InterpolateMode::bilinear});
    return Tensors{conv2d(large, weight), large};
  };
  const Tensors x = {randn({1, 64, 4, 4})};
  const Tensors results = compile(both)(x);
  for (const int i : {0, 1}) EXPECT_TRUE(matches(results[i], both(x)[i], {1e-5, 1e-5}));
}

}  // namespace
}  // namespace weft::test::plan_convolution_test
