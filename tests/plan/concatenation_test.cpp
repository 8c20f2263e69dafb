// Steps that write straight into a concatenation's result, which the op "allocate" makes ahead.

#include "plan/fixture.h"

namespace weft::test::concatenation_test {
namespace {

/// Returns whether it concatenates in place.
bool expect_as_eager(const std::function<Tensors(const Tensor&)>& function, const Shape& shape) {
  const auto compiled = compile(function);
  const Tensors inputs = {randn(shape), randn(shape)};
  // The second call must leave the first one's results alone.
  const Tensors results[] = {compiled(inputs[0]), compiled(inputs[1])};
  const std::string plan = compiled.plan(inputs[0]).explain();
  for (const int call : {0, 1}) {
    const Tensors expected = function(inputs[call]);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(matches(results[call][i], expected[i], {1e-4, 1e-4})) << plan;
    }
  }
  return runs_op(compiled, inputs[0], "allocate");
}

TEST(Concatenation, IsInPlaceForLargePartsAlongTheFirstOrTheLastAxis) {
  manual_seed(1);
  for (const int axis : {0, 2}) {
    const auto function = [&](const Tensor& x) {
      return Tensors{cat({sin(x), x, x.narrow(axis, 0, 0) + 1, x * 2}, axis)};
    };
    EXPECT_TRUE(expect_as_eager(function, {3, 50, 70})) << axis;
    EXPECT_FALSE(expect_as_eager(function, {3, 5, 7})) << axis;
  }
}

TEST(Concatenation, CopiesAPartThatIsAlsoUsedElsewhere) {
  manual_seed(2);
  const Shape shape = {100, 100};
  EXPECT_FALSE(expect_as_eager(
      [](const Tensor& x) {
        const Tensor part = sin(x);
        return Tensors{cat({part, part})};
      },
      shape));
  EXPECT_TRUE(expect_as_eager(
      [](const Tensor& x) {
        const Tensor part = sin(x);
        const Tensor whole = cat({part, softmax(x, 1)});
        whole.mul_(2);
        return Tensors{whole, part};
      },
      shape));
  expect_as_eager([](const Tensor& x) { return Tensors{cat({sin(x).t(), cos(x).slice(0, 1)})}; },
                  shape);
}

TEST(Concatenation, MayBeNestedAndTakeProducts) {
  manual_seed(3);
  const Tensor weight = randn({100, 100}) / 10;
  for (const int inner : {0, 1}) {
    for (const int outer : {0, 1}) {
      expect_as_eager(
          [&](const Tensor& x) {
            const Tensor first = cat({relu(matmul(x, weight)), softmax(x, 1)}, inner);
            return Tensors{tanh(cat({first, cat({sin(x), matmul(x, x)}, inner)}, outer))};
          },
          {100, 100});
    }
  }
}

TEST(Concatenation, JoinsTheChannelsOfConvolutionsInTheirLayout) {
  manual_seed(4);
  const NoGrad no_grad;
  const nn::Conv2d stem(3, 16, 3, {.padding = 1});
  const nn::Conv2d narrow(16, 19, 1);
  const nn::Conv2d wide(16, 32, 3, {.padding = 1});
  const nn::Conv2d depthwise(16, 16, 3, {.padding = 1, .groups = 16});
  const nn::Conv2d head(19 + 32 + 16 + 16, 16, 1);
  const auto network = [&](const Tensor& x) {
    const Tensor y = stem(x);
    const Tensor pooled = max_pool2d(y, 3, {.stride = 1, .padding = 1});
    return Tensors{head(cat({relu(narrow(y)), silu(wide(y)), depthwise(y), pooled}, 1))};
  };
  EXPECT_TRUE(expect_as_eager(network, {1, 3, 24, 25}));
  EXPECT_TRUE(expect_as_eager(network, {2, 3, 24, 25}));
}

}  // namespace
}  // namespace weft::test::concatenation_test
