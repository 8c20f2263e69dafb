// Networks whose images a plan keeps with their channels last, against eager f64.

#include <cmath>
#include <limits>

#include "cpu/thread_count.h"
#include "plan/fixture.h"

namespace weft::test::layout_test {
namespace {

/// It converts its weights to the dtype of the image, and so in f64 is its own reference.
using Network = std::function<Tensor(const Tensor& x)>;

Network convolution(std::int64_t in, std::int64_t out, const Shape& kernel,
                    const ConvOptions& options = {}) {
  Shape shape = {out, in / options.groups};
  shape.append(kernel);
  const Tensor weight = randn(shape) / std::sqrt(shape[1] * kernel[0] * kernel.back());
  const Tensor bias = randn({out});
  return [=](const Tensor& x) {
    const Tensor w = weight.to(x.dtype());
    return x.dim() == 3 ? conv1d(x, w, bias.to(x.dtype()), options)
                        : conv2d(x, w, bias.to(x.dtype()), options);
  };
}

std::int64_t count_in(const std::string& text, const std::string& word) {
  std::int64_t count = 0;
  for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

/// Returns the plan's description.
std::string expect_as_eager(const Network& network, const Tensor& x) {
  const auto compiled = compile(network);
  const Tensor result = compiled(x);
  EXPECT_TRUE(matches(result, network(x.to(DType::f64)).to(DType::f32), {1e-4, 1e-4}))
      << to_string(x.spec());
  EXPECT_TRUE(result.is_contiguous());
  return compiled.plan(x).explain();
}

TEST(ChannelsLast, ConvolvesWithAnyGeometry) {
  manual_seed(1);
  const std::vector<std::pair<Shape, ConvOptions>> geometries = {
      {{1, 1}, {}},
      {{1, 1}, {.stride = 2, .padding = 1}},
      {{3, 3}, {.padding = 1}},
      {{3, 3}, {.padding = {0, 4}}},
      {{3, 3}, {.stride = 2, .padding = 1}},
      {{2, 5}, {.stride = {1, 3}, .padding = 6}},
      {{3, 2}, {.padding = 1, .dilation = {2, 3}}}};
  for (const auto& [kernel, options] : geometries) {
    for (const Shape& shape : {Shape{1, 3, 30, 31}, {2, 17, 5, 6}, {1, 2, 13, 14}}) {
      const std::int64_t wide = shape[1] + 17;
      ConvOptions grouped = options;
      grouped.groups = 35;
      const Network first = convolution(shape[1], wide, kernel, options);
      const Network second = convolution(wide, 35, {3, 3}, {.padding = 3});
      const Network depthwise = convolution(35, 35, kernel, grouped);
      const Network last = convolution(35, 16, {2, 2}, {.stride = 2, .padding = 1});
      const std::string plan = expect_as_eager(
          [&](const Tensor& x) { return last(tanh(depthwise(relu(second(first(x)))))); },
          randn(shape));
      EXPECT_EQ(count_in(plan, "conv2d"), 4);
      EXPECT_LE(count_in(plan, "copy"), 2);
    }
  }
}

TEST(ChannelsLast, BoundsResultsAsTheyAreStored) {
  manual_seed(5);
  const Network first = convolution(5, 37, {1, 1});
  const Network depthwise = convolution(37, 37, {3, 3}, {.padding = 1, .groups = 37});
  const Network deep = convolution(37, 27, {7, 7}, {.padding = 3});
  const Tensor x = randn({2, 5, 11, 19});
  x(1, 2, 0, 0) = std::nan("");
  const Network bounds[] = {[](const Tensor& y) { return relu(y); },
                            [](const Tensor& y) { return clamp(y, -0.5, 0.25); },
                            [](const Tensor& y) { return clamp(y, {}, 0.25); },
                            [](const Tensor& y) { return clamp(y, 1, -1); },
                            [](const Tensor& y) { return maximum(minimum(y, -1), 1); },
                            [](const Tensor& y) { return clamp(y, std::nan(""), 1); },
                            [](const Tensor& y) { return relu(y - 1); }};
  for (const Network& bound : bounds) {
    expect_as_eager([&](const Tensor& y) { return bound(deep(bound(depthwise(bound(first(y)))))); },
                    x);
    expect_as_eager([&](const Tensor& y) { return first(bound(deep(first(y))).narrow(1, 0, 5)); },
                    x);
  }
}

TEST(ChannelsLast, KeepsResidualsPoolingAndGatesInTheLayout) {
  manual_seed(2);
  const Network stem = convolution(3, 24, {3, 3}, {.padding = 1});
  const Network body = convolution(24, 24, {3, 3}, {.padding = 1});
  const Tensor gate = randn({24, 1, 1});
  const auto network = [&](const Tensor& x) {
    const Tensor y = max_pool2d(stem(x), 3, {.stride = 2, .padding = 1, .ceil_mode = true});
    const Tensor z =
        max_pool2d(relu(body(y) + y) * gate.to(x.dtype()), 2, {.stride = 1, .dilation = 2});
    return mean(body(z), {2, 3});
  };
  for (const Shape& shape : {Shape{1, 3, 8, 8}, {3, 3, 57, 44}}) {
    EXPECT_EQ(count_in(expect_as_eager(network, randn(shape)), "copy"), 0);
  }
  expect_as_eager(network, randn({2, 9, 12, 3}).movedim(-1, 1));
  expect_as_eager(network, randn({2, 3, 9, 12}).transpose(2, 3));
}

TEST(ChannelsLast, ServesSequencesViewsAndWritesInTheTracedLayout) {
  manual_seed(3);
  const Network first = convolution(20, 16, {3}, {.padding = 1});
  const Network second = convolution(16, 16, {5}, {.padding = 2, .groups = 16});
  expect_as_eager(
      [&](const Tensor& x) {
        const Tensor y = first(x);
        const Tensor before = second(y);
        y.narrow(1, 0, 3).fill_(2);
        return cat({second(y) + before, before.flatten(1).narrow(1, 3, 40).unsqueeze(1)}, 1);
      },
      randn({2, 20, 40}));
}

TEST(ChannelsLast, TurnsTheTranspositionsAroundLinearLayersIntoStrides) {
  manual_seed(6);
  const Network stem = convolution(3, 32, {2, 2}, {.stride = 2});
  const Network depthwise = convolution(32, 32, {7, 7}, {.padding = 3, .groups = 32});
  const Network head = convolution(32, 16, {1, 1});
  const Tensor weight = randn({32, 32}) / 6;
  const auto network = [&](const Tensor& x) {
    const Tensor y = stem(x);
    const Tensor pixels = layer_norm(depthwise(y).permute({0, 2, 3, 1}).contiguous(), 32);
    return mean(head(y + linear(pixels, weight.to(x.dtype())).permute({0, 3, 1, 2})), {2, 3});
  };
  const std::string plan = expect_as_eager(network, randn({2, 3, 20, 24}));
  EXPECT_EQ(count_in(plan, "copy"), 0) << plan;
}

TEST(ChannelsLast, PassesThroughUpsamplingPaddingAndSkipConnections) {
  manual_seed(7);
  const Network down = convolution(3, 16, {3, 3}, {.padding = 1});
  const Network middle = convolution(16, 24, {3, 3}, {.stride = 2});
  const Network up = convolution(40, 16, {3, 3}, {.padding = 1});
  for (const InterpolateMode mode : {InterpolateMode::nearest, InterpolateMode::bilinear}) {
    for (const double fill : {0, 3}) {
      const auto network = [&](const Tensor& x) {
        const Tensor skip = down(x);
        const Tensor small = middle(pad(skip, {0, 1, 0, 1}, {.value = fill}));
        return up(cat({interpolate(small, {.size = {20, 24}, .mode = mode}), skip}, 1));
      };
      expect_as_eager(network, randn({2, 3, 20, 24}));
    }
  }
}

// These are long enough for Winograd's method.
TEST(ChannelsLast, ConvolvesLongSequencesAndKeepsOutliersToTheirOwnWindows) {
  manual_seed(8);
  for (const std::int64_t kernel : {3, 4, 5, 6, 7, 11}) {
    for (const std::int64_t dilation : {1, 3}) {
      const Network first = convolution(32, 48, {kernel}, {.padding = 4, .dilation = dilation});
      const Network second = convolution(48, 32, {kernel}, {.dilation = dilation});
      const Tensor x = randn({dilation == 1 ? 2 : 1, 32, 701 + kernel});
      const auto network = [&](const Tensor& y) { return second(tanh(first(y))); };
      expect_as_eager(network, x);
      x(0, 1, 150).fill_(std::nan(""));
      x(0, 2, 401).fill_(1e8);
      expect_as_eager(network, x);
    }
  }
}

TEST(ChannelsLast, ConvolvesPixelsBeforeTheyAreUpsampled) {
  manual_seed(10);
  const Network lateral = convolution(3, 64, {2, 2}, {.stride = 2});
  for (const InterpolateMode mode : {InterpolateMode::nearest, InterpolateMode::bilinear}) {
    for (const std::int64_t kernel : {1, 3}) {
      const Network head = convolution(67, 16, {kernel, kernel});
      const auto network = [&](const Tensor& x) {
        return head(cat({x, interpolate(lateral(x), {.size = {10, 12}, .mode = mode})}, 1));
      };
      const std::string plan = expect_as_eager(network, randn({2, 3, 10, 12}));
      EXPECT_EQ(count_in(plan, "67,") + count_in(plan, "67]") == 0, kernel == 1) << plan;
    }
  }
}

TEST(ChannelsLast, RunsTransposedConvolutionsOfAnyGeometry) {
  manual_seed(9);
  const Network first = convolution(3, 16, {1, 1});
  const Network last = convolution(17, 16, {1, 1});
  const Tensor bias = randn({17});
  for (const auto& [kernel, stride] : {std::pair{2, 2}, {4, 2}, {3, 2}, {3, 1}, {5, 3}, {2, 3}}) {
    const Tensor weight = randn({16, 17, kernel, kernel}) / 8;
    for (const int padding : {0, 1}) {
      const ConvTransposeOptions options = {
          .stride = stride, .padding = padding, .output_padding = {0, stride - 1}};
      const auto network = [&](const Tensor& x) {
        return last(
            relu(conv_transpose2d(first(x), weight.to(x.dtype()), bias.to(x.dtype()), options)));
      };
      expect_as_eager(network, randn({2, 3, 6, 7}));
    }
  }
}

TEST(ChannelsLast, KeepsAnInfinityToItsOwnWindows) {
  manual_seed(4);
  const Network first = convolution(16, 16, {3, 3}, {.padding = 1});
  const Network second = convolution(16, 16, {1, 1});
  const Tensor x = randn({1, 16, 40, 40});
  x(0, 0, 17, 18).fill_(std::numeric_limits<double>::infinity());
  expect_as_eager([&](const Tensor& image) { return second(tanh(first(image))); }, x);
}

TEST(ChannelsLast, GivesOneResultOnAnyNumberOfThreadsAndFollowsItsWeights) {
  manual_seed(5);
  const nn::Sequential net{nn::Conv2d(16, 70, 3, {.padding = 1}), nn::ReLU(),
                           nn::Conv2d(70, 200, 3, {.stride = 2}), nn::Conv2d(200, 33, 3)};
  const NoGrad no_grad;
  const auto compiled = compile([&](const Tensor& x) { return net(x); });
  const Tensor x = randn({1, 16, 32, 32});
  const Tensor first = compiled(x);
  for (const int threads : {1, 7}) {
    const ThreadCount count(threads);
    EXPECT_TRUE(matches(compiled(x), first));
  }
  for (const Tensor& weight : net.parameters()) weight.mul_(1.5);
  EXPECT_TRUE(matches(compiled(x), net(x), rounding));
}

}  // namespace
}  // namespace weft::test::layout_test
