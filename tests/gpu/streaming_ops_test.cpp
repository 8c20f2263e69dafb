// Copies, sequences, elementwise ops, reductions and norms on a GPU, against the CPU, at sizes
// that take each path of their kernels.

#include <cmath>
#include <limits>

#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::streaming_ops_test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr Tolerance close = {.rtol = 1e-4, .atol = 1e-4};

Tensor noise(const Shape& shape) {
  const Tensor count = arange(Spec(DType::f64, shape).numel(), {.dtype = DType::f64});
  return sin(square(count) * 0.37 + 1).to(DType::f32).view(shape);
}

/// Views are taken inside `function`, so that the GPU sees the same layouts.
testing::AssertionResult agrees(const std::function<Tensor(const Tensor&)>& function,
                                const Tensor& x, Tolerance tolerance = {}) {
  const Tensor result = function(x.to(test_gpu()));
  if (result.device().is_cpu()) return testing::AssertionFailure() << "the result left the GPU";
  return matches(result.to(Device()), function(x.clone()), tolerance) << " for " << x.shape();
}

/// Compares the result, and the gradient of each input.
void expect_same_gradients(const std::function<Tensor(const Tensors&)>& function,
                           const Tensors& inputs) {
  const auto on = [&](Device device) {
    Tensors leaves;
    for (const Tensor& x : inputs) leaves.push_back(x.to(device).detach().requires_grad_());
    const Tensor y = function(leaves);
    Tensors results = grad({y}, leaves, {.grad_outputs = {cos(noise(y.shape()) * 5).to(device)}});
    results.push_back(y.detach());
    return results;
  };
  const Tensors expected = on(Device());
  const Tensors actual = on(test_gpu());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(matches(actual[i].to(Device()), expected[i], close))
        << "result " << i << " for " << inputs[0].shape();
  }
}

TEST(PortableCopy, TransposesBySquaresWithRaggedEdges) {
  const auto transposed = [](const Tensor& x) { return x.transpose(0, -1).contiguous(); };
  for (const Shape& shape : {Shape{70, 33}, {17, 3, 40}, {5, 700}, {16, 2, 3, 2, 35}}) {
    EXPECT_TRUE(agrees(transposed, noise(shape)));
  }
  EXPECT_TRUE(
      agrees([](const Tensor& x) { return x.transpose(0, 1).to(DType::bf16); }, noise({70, 33})));
}

TEST(PortableCopy, TakesNegativeAndZeroStrides) {
  const auto scrambled = [](const Tensor& x) {
    return flip(x, {0, 2}).unsqueeze(1).expand({9, 4, 10, 11}).clone();
  };
  EXPECT_TRUE(agrees(scrambled, noise({9, 10, 11})));
}

TEST(PortableCopy, FillsOnlyTheElementsOfAView) {
  const auto striped = [](const Tensor& x) {
    x.slice(0, 1, -1, 3).fill_(7);
    return x;
  };
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64}) {
    EXPECT_TRUE(agrees(striped, ones({2000}, {.dtype = dtype})));
  }
}

TEST(PortableSequence, RoundsAsTheCpuDoesWithoutF64) {
  for (const DType dtype : {DType::f32, DType::i64}) {
    const auto expect_same = [&](double first, double last, std::int64_t count) {
      EXPECT_TRUE(matches(linspace(first, last, count, {dtype, test_gpu()}).to(Device()),
                          linspace(first, last, count, {dtype})))
          << first << " to " << last << " in " << count;
    };
    for (const std::int64_t count : {1, 2, 7, 21, 50, 3001}) {
      expect_same(0, 2, count);
      expect_same(-1, 1, count);
      expect_same(1000, -333.3, count);
      expect_same(1e-30, 4e9, count);
    }
  }
  EXPECT_TRUE(matches(arange(-1, 1, 0.1, {.device = test_gpu()}).to(Device()), arange(-1, 1, 0.1)));
  constexpr std::int64_t far = std::int64_t{1} << 40;
  EXPECT_TRUE(matches(arange(far, 0, -far / 999, {.device = test_gpu()}).to(Device()),
                      arange(far, 0, -far / 999)));
}

TEST(PortableSequence, TruncatesALongOneAsTheCpuDoes) {
  for (const double end : {4e9, 4e18}) {
    const auto on = [&](Device device) {
      return linspace(0, end, 3001, {DType::i64, device}).to(Device());
    };
    EXPECT_TRUE(equal(on(test_gpu()), on(Device())));
  }
}

TEST(PortableMap, BroadcastsAtEachRank) {
  const auto with_corner = [](const Tensor& x) {
    Tensor corner = x;
    for (int axis = 0; axis < x.dim(); axis += 2) corner = corner.narrow(axis, 0, 1);
    return x - corner;
  };
  for (const Shape& shape : {Shape{1300}, {37, 41}, {7, 9, 11}, {2, 3, 2, 3, 2, 3, 2, 3}}) {
    EXPECT_TRUE(agrees(with_corner, noise(shape)));
  }
}

TEST(PortableMap, ChecksOnlyRealElements) {
  const Tensor divisors = arange(1, 601).view({20, 30});
  EXPECT_TRUE(agrees([](const Tensor& x) { return remainder(x * x + 5, x); }, divisors));
  EXPECT_TRUE(agrees([](const Tensor& x) { return remainder(x, x.select(0, 0)); }, divisors));
  const Tensor x = divisors.to(test_gpu());
  EXPECT_TRUE(throws([&] { remainder(x, x - 600).to(Device()); }, ErrorKind::arithmetic, {"zero"}));
}

TEST(PortableReduction, SumsAnyAxesInAnyNumberOfPasses) {
  const std::pair<Shape, Ints> cases[] = {
      {{40'000}, {0}},       {{19, 100}, {1}},
      {{3, 20'000}, {1}},    {{1100, 45}, {0}},
      {{700, 3}, {1}},       {{700, 3}, {0}},
      {{6, 5, 300}, {0, 2}}, {{6, 70, 40}, {1}},
      {{4, 1, 5}, {1}},      {{2, 3, 2, 3, 2, 3, 2, 3}, {0, 2, 4, 6}}};
  for (const auto& [shape, dims] : cases) {
    const auto total = [axes = dims](const Tensor& x) { return sum(x, axes); };
    EXPECT_TRUE(agrees(total, noise(shape), close));
    EXPECT_TRUE(agrees(total, (noise(shape) * 100).to(DType::i8)));
  }
  const auto of_view = [](const Tensor& x) {
    return mean(flip(x, 1).permute({2, 0, 1}).expand({5, 40, 6, 70}), {0, 3});
  };
  EXPECT_TRUE(agrees(of_view, noise({6, 70, 40}), close));
}

TEST(PortableReduction, KeepsALongSumAccurate) {
  const Tensor tenths = full({}, 0.1, {.device = test_gpu()}).expand({20'000'000});
  EXPECT_TRUE(has_values(sum(tenths), {20'000'000 * double{0.1F}}, {.rtol = 2e-6}));
}

TEST(PortableReduction, CarriesEachFoldThroughSeveralPasses) {
  const Tensor x = noise({2, 20'000}) - 2;
  x(0, 19'999) = 0;
  EXPECT_TRUE(agrees([](const Tensor& t) { return amax(t, 1); }, x));
  EXPECT_TRUE(agrees([](const Tensor& t) { return all(t, 1); }, x));
  EXPECT_TRUE(agrees([](const Tensor& t) { return prod(t, 1); }, sign(x + 2.5).to(DType::i64)));
  EXPECT_TRUE(agrees([](const Tensor& t) { return mean(t, 1); }, (x * 99).to(DType::f16), {1e-3}));
  x(1, 17'000) = not_a_number;
  EXPECT_TRUE(agrees([](const Tensor& t) { return amin(t, 1); }, x));
}

TEST(PortableReduction, FindsTheFirstExtreme) {
  for (const std::int64_t length : {5, 100, 1000, 40'000}) {
    const Tensor x = round(noise({11, length}) * 3);
    x(1) = -infinity;
    x(2, -1) = 9;
    x(3, Slice{length / 2, length}) = not_a_number;
    x(4, -2) = -9;
    EXPECT_TRUE(agrees([](const Tensor& t) { return argmax(t, 1); }, x));
    EXPECT_TRUE(agrees([](const Tensor& t) { return argmin(t, 1); }, x));
  }
}

/// Rows that share a block, rows with a block each, and rows that are left to the definition.
std::vector<Shape> row_shapes() { return {{3, 7, 10}, {9, 100}, {3, 700}, {2, 66'000}}; }

TEST(PortableRows, SoftmaxAndItsGradient) {
  for (const Shape& shape : row_shapes()) {
    const Tensor x = noise(shape) * 4 - 200;
    expect_same_gradients([](const Tensors& in) { return softmax(in[0], -1) * 100; }, {x});
    expect_same_gradients([](const Tensors& in) { return log_softmax(in[0], -1); }, {x});
  }
}

TEST(PortableRows, NormsAndTheirGradients) {
  for (const Shape& shape : row_shapes()) {
    const Tensor weight = noise({shape.back()});
    expect_same_gradients(
        [](const Tensors& in) { return layer_norm(in[0], in[1].shape(), {in[1], in[2]}); },
        {noise(shape) + 20, weight, weight * weight});
    expect_same_gradients([](const Tensors& in) { return rms_norm(in[0], in[1].shape(), {in[1]}); },
                          {noise(shape), weight});
  }
}

TEST(PortableBatchNorm, TrainingInferenceAndGradients) {
  for (const Shape& shape : {Shape{600, 20}, {3, 5, 17, 19}}) {
    const Tensor weight = noise({shape[1]});
    for (const bool training : {true, false}) {
      const auto norm = [&](const Tensors& in) {
        return batch_norm(in[0], {zeros_like(in[1]), ones_like(in[1]), in[1], in[2], training});
      };
      expect_same_gradients(norm, {noise(shape) + 2, weight, weight * weight});
    }
  }
}

}  // namespace
}  // namespace weft::test::streaming_ops_test
