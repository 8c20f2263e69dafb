// Indexing, scans, sorting, random numbers, pooling and resampling on a GPU, against the CPU, at
// sizes that take each path of their kernels.

#include <limits>

#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"

namespace weft::test::irregular_ops_test {
namespace {

using testing::AssertionResult;
using Function = std::function<Tensor(const Tensor&)>;
using Limits = std::numeric_limits<std::int64_t>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr Tolerance close = {.rtol = 1e-5, .atol = 1e-5};

/// Integers in [low, high), which add up exactly in any order, and often tie.
Tensor integers(const Shape& shape, std::int64_t low, std::int64_t high, DType dtype = DType::f32) {
  return randint(low, high, shape, {.dtype = dtype, .generator = Generator(shape.size())});
}

Tensor indices_for(const Tensor& x, const Shape& shape, std::int64_t size) {
  return integers(shape, 0, size, DType::i32).to(x.device());
}

/// Views are taken inside `function`, so that the GPU sees the same layouts.
AssertionResult agrees(const Function& function, const Tensor& x, Tolerance tolerance = {}) {
  const Tensor result = function(x.to(test_gpu()));
  if (result.device().is_cpu()) return testing::AssertionFailure() << "the result left the GPU";
  return matches(result.to(Device()), function(x.clone()), tolerance) << " for " << x.shape();
}

AssertionResult agrees_with_gradient(const Function& function, const Tensor& x,
                                     Tolerance tolerance = {}) {
  const auto both = [&](const Tensor& given) {
    const Tensor leaf = given.detach().requires_grad_();
    const Tensor y = function(leaf);
    const Tensor pull = integers(y.shape(), 1, 4).to(y.device());
    return cat({y.detach().flatten(), grad({y}, {leaf}, {.grad_outputs = {pull}})[0].flatten()});
  };
  return agrees(both, x, tolerance);
}

AssertionResult fails(const Function& function, const Tensor& x, ErrorKind kind,
                      std::string_view phrase) {
  return throws([&] { function(x.to(test_gpu())).to(Device()); }, kind, {phrase});
}

TEST(PortableIndexing, GathersAndAddsBackAlongEachAxis) {
  for (const int axis : {0, 1, 2}) {
    const Tensor data = integers({9, 10, 11}, -50, 50);
    EXPECT_TRUE(agrees_with_gradient(
        [=](const Tensor& x) { return index_select(x, axis, indices_for(x, {40}, 9)); }, data));
    EXPECT_TRUE(agrees_with_gradient(
        [=](const Tensor& x) { return gather(x, axis, indices_for(x, {8, 7, 9}, 9)); }, data));
  }
}

TEST(PortableIndexing, TakesAxesThatDoNotMerge) {
  const auto scrambled = [](const Tensor& x) {
    return gather(flip(x, 1).permute({4, 2, 0, 3, 1}), 2, indices_for(x, {2, 3, 9, 2, 3}, 4));
  };
  EXPECT_TRUE(agrees_with_gradient(scrambled, integers({4, 4, 4, 3, 3}, -50, 50)));
}

TEST(PortableIndexing, LosesNoAdditionToOnePlace) {
  const auto totals = [](const Tensor& x) {
    return index_add(x.narrow(0, 0, 2), 0, indices_for(x, {3000}, 2), x);
  };
  for (const DType dtype : {DType::u8, DType::u32, DType::bf16, DType::f32}) {
    EXPECT_TRUE(agrees(totals, integers({3000, 3}, 0, 9, dtype)));
  }
}

TEST(PortableIndexing, ReportsAnIndexOutOfRange) {
  const auto table = [](const Shape& shape) { return ones(shape, {.device = test_gpu()}); };
  const std::initializer_list<Function> uses = {
      [&](const Tensor& index) { return gather(table({5}), 0, index); },
      [&](const Tensor& index) { return index_select(table({5, 0}), 0, index); },
      [&](const Tensor& index) { return scatter(table({5}), 0, index, 2); },
      [&](const Tensor& index) { return table({5})(index); },
      [&](const Tensor& index) {
        return table({5}).to(DType::bf16).index_add_(0, index, table({2}).to(DType::bf16));
      }};
  for (const Function& use : uses) {
    EXPECT_TRUE(fails(use, tensor({0, 5}), ErrorKind::index, "out of range"));
    EXPECT_TRUE(fails(use, tensor({-6, 0}), ErrorKind::index, "out of range"));
  }
  EXPECT_TRUE(has_values(uses.begin()[3](tensor({-5, 4}).to(test_gpu())), {1, 1}));
}

TEST(PortableIndexing, ListsNonzeroElementsInOrder) {
  EXPECT_TRUE(agrees([](const Tensor& x) { return nonzero(x); }, integers({7, 30, 11}, 0, 2)));
}

TEST(PortableScan, CarriesTotalsAcrossTilesOfEachShape) {
  const auto running = [](const Tensor& x) { return cumsum(x, 1); };
  for (const Shape& shape : {Shape{35, 20}, {18, 100, 3}, {3, 500}, {2, 17000}, {2, 300, 33}}) {
    EXPECT_TRUE(agrees(running, integers(shape, -9, 10)));
  }
}

TEST(PortableSort, IsStableAtAnyLength) {
  for (const Shape& shape : {Shape{40, 7}, {9, 32}, {9, 33}, {3, 129}, {1, 5000}}) {
    const Tensor data = integers(shape, -20, 20);
    data.masked_fill_(data == 1, not_a_number).masked_fill_(data == 2, infinity);
    data.masked_fill_(data == 3, -0.0).masked_fill_(data == 4, -infinity);
    for (const bool descending : {false, true}) {
      EXPECT_TRUE(
          agrees([=](const Tensor& x) { return argsort(x, {.descending = descending}); }, data));
    }
  }
}

TEST(PortableSort, KeepsTheLargestOfEachRun) {
  for (const std::int64_t k : {1, 5, 32, 50, 700, 1030}) {
    EXPECT_TRUE(
        agrees([=](const Tensor& x) { return topk(x, k).indices; }, integers({2, 1030}, 0, 300)));
  }
}

/// The second draw from a generator whose seed fills all 64 bits.
AssertionResult draws_alike(const std::function<Tensor(const RandomOptions&)>& draw, DType dtype,
                            Tolerance tolerance = {}) {
  const auto second = [&](const Tensor& x) {
    const RandomOptions options{
        .dtype = dtype, .device = x.device(), .generator = Generator(0xFEDCBA9876543210)};
    draw(options);
    return draw(options);
  };
  return agrees(second, zeros({}), tolerance);
}

TEST(PortableRandom, GivesTheNumbersOfTheCpu) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    if (!has_dtype(test_gpu(), dtype)) continue;
    EXPECT_TRUE(draws_alike([](const RandomOptions& o) { return rand({3, 701}, o); }, dtype));
  }
  const auto normal = [](const RandomOptions& o) { return randn({2101}, o); };
  const auto mask = [](const RandomOptions& o) {
    const Tensor x = ones({2101}, {.dtype = o.dtype, .device = o.device});
    return dropout(x, 0.7, {.generator = o.generator});
  };
  for (const DType dtype : {DType::f32, DType::f64}) {
    if (!has_dtype(test_gpu(), dtype)) continue;
    EXPECT_TRUE(draws_alike(normal, dtype, {.atol = dtype == DType::f32 ? 2e-6 : 1e-14}));
    EXPECT_TRUE(draws_alike(mask, dtype));
  }
}

TEST(PortableRandom, RejectsTheSameIntegersAsTheCpu) {
  EXPECT_TRUE(
      draws_alike([](const RandomOptions& o) { return randint(-3, 7, {601}, o); }, DType::i16));
  // Almost half of all attempts are rejected here. Comparing as doubles would lose the low bits.
  const auto wide = [](const RandomOptions& o) {
    const Tensor values = randint(-2, Limits::max(), {601}, o);
    return stack({values, values & 0xFFFF});
  };
  EXPECT_TRUE(draws_alike(wide, DType::i64));
}

TEST(PortableRandom, DrawsTheSamplesOfTheCpuByWeight) {
  for (const bool replacement : {false, true}) {
    const auto draw = [=](const Tensor& x) {
      return multinomial(x, 100, {.replacement = replacement, .generator = Generator(5)});
    };
    EXPECT_TRUE(agrees(draw, integers({3, 700}, 0, 5)));
    for (const double bad : {-1.0, infinity, not_a_number}) {
      const Tensor weights = ones({2, 300});
      weights(1, 299).fill_(bad);
      EXPECT_TRUE(fails(draw, weights, ErrorKind::argument, "finite and not negative"));
    }
    EXPECT_TRUE(fails(draw, zeros({300}), ErrorKind::argument, "all weights of a row are zero"));
  }
  EXPECT_TRUE(fails([](const Tensor& x) { return multinomial(x, 2); }, tensor({0.0, 1.0, 0.0}),
                    ErrorKind::argument, "without replacement"));
}

TEST(PortablePooling, BreaksTiesAsTheCpuDoes) {
  const Tensor data = integers({2, 3, 19, 23}, 0, 40);
  data.masked_fill_(data == 1, not_a_number).masked_fill_(data < 20, -infinity);
  for (const MaxPoolOptions& options :
       {MaxPoolOptions{},
        {.stride = {2, 1}, .padding = 1, .dilation = {2, 3}, .ceil_mode = true}}) {
    EXPECT_TRUE(
        agrees_with_gradient([&](const Tensor& x) { return max_pool2d(x, 3, options); }, data));
  }
}

TEST(PortablePooling, SharesALargeWindowAmongLanes) {
  const auto overlapping = [](const Tensor& x) { return max_pool2d(x, {40, 9}, {.stride = 1}); };
  EXPECT_TRUE(agrees_with_gradient(overlapping, integers({1, 50, 20}, 0, 500)));
  const Tensor signal = integers({1, 70000}, 0, 9);
  EXPECT_TRUE(agrees([](const Tensor& x) { return max_pool1d(x, 70000); }, cumsum(signal, 1)));
  EXPECT_TRUE(
      has_values(avg_pool1d(signal.to(test_gpu()), 70000), {sum(signal).item() / 70000}, close));
}

TEST(PortableResample, AveragesOverWindows) {
  const std::initializer_list<Function> pools = {
      [](const Tensor& x) { return avg_pool2d(x, 3, {.stride = 2, .padding = 1}); },
      [](const Tensor& x) {
        return avg_pool2d(x, {4, 3}, {.padding = 1, .ceil_mode = true, .count_include_pad = false});
      },
      [](const Tensor& x) { return adaptive_avg_pool2d(x, {2, 50}); }};
  for (const Function& pool : pools) {
    EXPECT_TRUE(agrees_with_gradient(pool, integers({2, 3, 19, 23}, -9, 10), close));
  }
}

TEST(PortableResample, InterpolatesAtThePositionsOfTheCpu) {
  for (const InterpolateOptions& options :
       {InterpolateOptions{.size = {57, 10}},
        {.scale_factor = {0.3, 1.7}},
        {.scale_factor = {2.6, 0.4}, .mode = InterpolateMode::bilinear},
        {.size = {1, 100}, .mode = InterpolateMode::bilinear, .align_corners = true}}) {
    EXPECT_TRUE(agrees_with_gradient([&](const Tensor& x) { return interpolate(x, options); },
                                     integers({1, 2, 19, 23}, -9, 10), close));
  }
  // So far along an axis, a position in f32 would have only three digits after the point.
  const auto stretched = [](const Tensor& x) {
    return interpolate(x, {.size = 11111, .mode = InterpolateMode::linear});
  };
  EXPECT_TRUE(agrees_with_gradient(stretched, integers({1, 1, 9000}, -9, 10), close));
}

}  // namespace
}  // namespace weft::test::irregular_ops_test
