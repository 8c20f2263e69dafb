// What follows a batch norm runs in its store, though the running statistics are written between.

#include "plan/fixture.h"

namespace weft::test::epilogue_test {
namespace {

/// Whether one kernel of the plan does both.
testing::AssertionResult are_joined(const Plan& plan, std::string_view first,
                                    std::string_view second) {
  const std::string text = plan.explain();
  const std::size_t at = text.find(first);
  const bool joined = at != std::string::npos && text.find(second, at) < text.find('\n', at);
  return testing::AssertionResult(joined) << text;
}

Tensor train_norm(const Tensor& x, const Tensor& mean, const Tensor& variance) {
  return batch_norm(x, {.running_mean = mean, .running_var = variance, .training = true});
}

/// Compares the result and the statistics of `function(x, mean, variance)` with eager ones.
template <class Function>
void expect_as_eager(const Function& function, const Tensor& x, Tolerance tolerance = rounding) {
  const auto fresh = [&] { return ones({x.size(1)}).to(x.dtype()).to(x.device()); };
  const Tensors planned = {fresh(), fresh()};
  const Tensors eager = {fresh(), fresh()};
  EXPECT_TRUE(matches(compile(function)(x, planned[0], planned[1]), function(x, eager[0], eager[1]),
                      tolerance))
      << to_string(x.spec());
  for (const int i : {0, 1}) EXPECT_TRUE(matches(planned[i], eager[i], tolerance));
}

class NormEpilogue : public OnDevice {};

TEST_P(NormEpilogue, GivesTheEagerResultForPlanesAndColumns) {
  const auto bounded = [](const Tensor& x, const Tensor& mean, const Tensor& variance) {
    return relu(train_norm(x, mean, variance));
  };
  const auto chained = [](const Tensor& x, const Tensor& mean, const Tensor& variance) {
    const Tensor skipped = sum(x, 0);
    return tanh(train_norm(x, mean, variance) + skipped);
  };
  for (const Shape& shape : {Shape{9, 33, 14, 15}, {2, 3, 90, 90}, {700, 37}, {50, 9, 3}}) {
    expect_as_eager(bounded, noise(shape));
    expect_as_eager(chained, noise(shape));
  }
  expect_as_eager(bounded, noise({9, 14, 15, 33}).movedim(3, 1));
  expect_as_eager(bounded, noise({4, 5, 6, 6}).to(DType::f16), {.rtol = 2e-3, .atol = 2e-3});
}

TEST_P(NormEpilogue, ReadsWhatIsWrittenOrComputedAfterTheNorm) {
  const auto written = [](const Tensor& x, const Tensor& mean, const Tensor& variance) {
    return train_norm(x, mean, variance) + mean.view({-1, 1});
  };
  const auto computed = [](const Tensor& x, const Tensor& mean, const Tensor& variance) {
    const Tensor normed = train_norm(x, mean, variance);
    return normed + cumsum(x, 0);
  };
  expect_as_eager(written, noise({4, 5, 40}) + 3);
  expect_as_eager(computed, noise({4, 5, 40}));
}

TEST_P(NormEpilogue, GivesTheEagerGradient) {
  const auto slope = [](const Tensor& x) {
    const Tensor y = relu(batch_norm(tanh(x), {.training = true}));
    return grad({sum(square(y))}, {x})[0];
  };
  for (const Shape& shape : {Shape{9, 33, 14, 15}, {700, 37}}) {
    const Tensor x = noise(shape).requires_grad_();
    EXPECT_TRUE(matches(compile(slope)(x), slope(x), rounding)) << shape;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, NormEpilogue, each_device());

TEST(NormEpilogueOnCpu, IsOneKernel) {
  const auto function = [](const Tensor& x, const Tensor& mean, const Tensor& variance) {
    return relu(train_norm(x, mean, variance));
  };
  const Plan plan = compile(function).plan(randn({2, 3, 8, 8}), zeros({3}), ones({3}));
  EXPECT_TRUE(are_joined(plan, "batch_norm_training", "relu"));
}

}  // namespace
}  // namespace weft::test::epilogue_test
