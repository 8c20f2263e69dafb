// The error of 3 x 3 convolutions in f32, against f64, which never uses Winograd's method.

#include "cpu/convolution/winograd.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include <weft/weft.h>

#include "cpu/convolution/winograd_outliers.h"
#include "ops/spatial/channels_last.h"
#include "support/expect.h"
#include "thread_count.h"

namespace weft::test::winograd_test {
namespace {

/// What docs/tensors.md states.
constexpr double stated_factor = 0x1p-12;
constexpr double infinity = std::numeric_limits<double>::infinity();

struct Layer {
  static Layer random(std::int64_t batch, std::int64_t in, std::int64_t out, std::int64_t height,
                      std::int64_t width, std::int64_t padding = 1) {
    const auto axis = [&](std::int64_t size) {
      return cpu::ConvAxis{size, size + 2 * padding - 2, 3, 1, padding, 1};
    };
    const cpu::Convolution conv{batch, 1, in, out, axis(height), axis(width)};
    return {conv, randn({batch, in, height, width}), randn({out, in, 3, 3}),
            randn({batch, out, conv.y.output, conv.x.output})};
  }

  Layer with(const std::function<Tensor(const Tensor&)>& images,
             const std::function<Tensor(const Tensor&)>& filters) const {
    return {conv, images(x), filters(weight), images(gradient)};
  }

  /// The output, the two gradients, and the output again as a plan computes it.
  Tensors results() const {
    const Tensors in = {x.detach().requires_grad_(), weight.detach().requires_grad_()};
    const Tensor y = conv2d(in[0], in[1], {.padding = conv.y.padding});
    const Gradients gradients = backward(sum(y * gradient));
    return {y.detach(), gradients[in[0]], gradients[in[1]],
            x.dtype() == DType::f32 ? convolve_channels_last(conv, x, weight, {}) : y.detach()};
  }

  cpu::Convolution conv;
  Tensor x;
  Tensor weight;
  Tensor gradient;
};

Tensor widened(const Tensor& x) { return x.to(DType::f64); }
Tensor magnitudes(const Tensor& x) { return abs(widened(where(isfinite(x), x, 0))); }
Tensor pixel_magnitudes(const Tensor& x) {
  return amax(magnitudes(x), 1, {.keepdim = true}).expand(x.shape());
}

/// Each result must be within `factor` times what the magnitudes give, and so exact where that is
/// zero. It must be finite just where it is in f64.
void expect_bounded(const Layer& layer, Tensor (*of_images)(const Tensor&), double factor) {
  const Tensors actual = layer.results();
  const Tensors expected = layer.with(widened, widened).results();
  const Tensors bounds = layer.with(of_images, magnitudes).results();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(equal(isfinite(actual[i]), isfinite(expected[i]))) << "result " << i;
    const Tensor errors = magnitudes(widened(actual[i]) - expected[i]);
    EXPECT_LE(amax(where(errors == 0, 0, errors / bounds[i])).item(), factor) << "result " << i;
  }
}

/// Makes an image or a weight uneven, in one of the ways that real ones are.
void disturb(const Tensor& x, std::mt19937& random) {
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  const auto some_of = [&](int axis) {
    const std::int64_t first = below(x.size(axis));
    return Slice{first, first + 1 + below(x.size(axis) - first)};
  };
  const Tensor sample = x(below(x.size(0)));
  const Tensor element = sample(below(x.size(1)), below(x.size(2)), below(x.size(3)));
  const Tensor rectangle = sample(Slice{}, some_of(2), some_of(3));
  const double large = std::pow(10, 1 + below(14));
  switch (below(12)) {
    case 0:
      element.fill_(-large);
      break;
    case 1:
      element.fill_(below(2) == 0 ? infinity : std::nan(""));
      break;
    case 2:
      rectangle.fill_(0);
      break;
    case 3:
      rectangle.mul_(large);
      break;
    case 4:
      rectangle.div_(large);
      break;
    case 5:
      x(Slice{}, below(x.size(1))).mul_(large);
      break;
    case 6:
      x.mul_(exp(2 * randn({x.size(0), 1, x.size(2), x.size(3)})));
      break;
    case 7:
      x.mul_((rand_like(x) < 0.02).to(DType::f32));
      break;
    case 8:
      x.copy_(relu(x));
      break;
    default:
      break;
  }
}

TEST(Winograd, BoundsEachErrorByTheMagnitudesInItsOwnWindow) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    manual_seed(seed);
    std::mt19937 random(seed);
    const auto from = [&](std::int64_t low, std::int64_t high) {
      return low + static_cast<std::int64_t>(random() % (high - low + 1));
    };
    const std::array sizes = {from(16, 21), from(16, 35), from(11, 18), from(11, 18), from(0, 3)};
    const Layer layer = Layer::random(3, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]);
    for (const Tensor& each : {layer.x, layer.weight, layer.gradient}) disturb(each, random);
    expect_bounded(layer, pixel_magnitudes, stated_factor);
  }
}

TEST(Winograd, KeepsItsBoundWhereTilesAndFiltersAreAsUnevenAsItAccepts) {
  manual_seed(1);
  for (const std::int64_t channels : {16, 128}) {
    // Terms of one sign let the rounding errors grow most.
    const auto near_one = [](const Tensor& x) { return 1 + rand_like(x) / 64; };
    const Layer layer = Layer::random(2, channels, 16, 18, 18, 0).with(near_one, near_one);
    const Tensor index = arange(18);
    const Tensor edges = tensor({7.5, 1.0, 7.5});
    for (const Tensor& line : {remainder(index, 4) < 2, index < 10, index > 8}) {
      for (const Tensor& is_large : {line, line & line.unsqueeze(1), line | line.unsqueeze(1)}) {
        const Tensor x = where(is_large, 35 * layer.x, layer.x);
        for (const Tensor& taps : {edges, maximum(edges, edges.unsqueeze(1)), 8.5 - edges}) {
          expect_bounded({layer.conv, x, layer.weight * taps, layer.gradient}, pixel_magnitudes,
                         stated_factor);
        }
      }
    }
  }
}

TEST(Winograd, KeepsASingleOutlierToTheSumsThatItIsATermOf) {
  manual_seed(2);
  for (const double outlier : {30.0, 1e3, 1e6, 1e30}) {
    for (int place = 0; place < 4; ++place) {
      // After a ReLU, half of an outlier's products are zero.
      const Layer layer = Layer::random(3, 32, 32, 14, 14).with(relu, relu);
      const Tensors elements = {layer.x(1, 3, 5, 6), layer.x(1, 3, 13, 13),
                                layer.weight(7, 3, 0, 2), layer.gradient(1, 3, 12, 12)};
      elements[place].fill_(outlier);
      SCOPED_TRACE(testing::Message() << outlier << " at place " << place);
      expect_bounded(layer, magnitudes, 0x1p-15);
    }
  }
}

TEST(Winograd, DoesNotOverflowWhereTheResultsAreFinite) {
  manual_seed(3);
  const Layer layer = Layer::random(3, 16, 16, 14, 14);
  layer.x(0).mul_(5e37);
  layer.weight.mul_(1e-3);
  layer.gradient.mul_(1e-3);
  expect_bounded(layer, magnitudes, 0x1p-15);
}

TEST(Winograd, LetsNothingThroughTheZerosOfAMaskedFilter) {
  manual_seed(4);
  const Layer layer = Layer::random(1, 16, 16, 16, 16);
  layer.weight(Slice{}, Slice{}, 2).fill_(0);
  const Tensor before = layer.results()[0];
  layer.x(0, Slice{}, Slice{6}).mul_(2);
  EXPECT_TRUE(
      matches(layer.results()[0](0, Slice{}, Slice{0, 6}), before(0, Slice{}, Slice{0, 6})));
}

TEST(Winograd, FindsNoOutliersInOrdinaryData) {
  manual_seed(5);
  for (const std::int64_t side : {14, 28}) {
    const Layer dense = Layer::random(8, 32, 32, side, side);
    const Tensor rows = square(linspace(-1, 1, side));
    const Tensor disc = (rows + rows.unsqueeze(1) < 0.9).to(DType::f32);
    const Layer background{dense.conv, relu(dense.x) * disc, dense.weight, dense.gradient};
    for (const Layer& layer : {dense, dense.with(relu, relu), background}) {
      const float* x = layer.x.data<const float>();
      std::vector<float> marks(32, 1);
      cpu::mark_uneven_filters(layer.conv, layer.weight.data<const float>(), marks.data());
      const cpu::OutlierOutputs outputs(layer.conv, x, marks.data());
      const auto tiles = cpu::find_outlier_tiles(layer.conv, x, layer.gradient.data<const float>());
      if (!layer.x.is_same(background.x)) {
        EXPECT_TRUE(outputs.empty() && tiles.empty()) << side;
      } else {
        EXPECT_TRUE(!outputs.are_most() && tiles.empty()) << side;
      }
    }
  }
}

TEST(Winograd, RunsAPlansEpilogueOnWhatItComputedDirectly) {
  manual_seed(6);
  const Layer layer = Layer::random(2, 16, 16, 40, 40);
  layer.x(0, Slice{}, Slice{3, 22}).fill_(0);
  layer.x(1, 2, 17, 18).fill_(1e6);
  layer.weight(5, 0, 1, 1).fill_(1e3);
  const Tensor bias = randn({16});
  const Tensor identity = eye(16).reshape({16, 16, 1, 1});
  const auto network = [&](const Tensor& x) {
    const Tensor y = conv2d(x, layer.weight.to(x.dtype()), bias.to(x.dtype()), {.padding = 1});
    return conv2d(y * 3 + 1, identity.to(x.dtype()));
  };
  const ThreadCount one(1);
  const auto compiled = compile(network);
  EXPECT_TRUE(matches(widened(compiled(layer.x)), network(widened(layer.x)), {1e-5, 1e-3}));
}

TEST(Winograd, GivesTheSameBitsForOutliersOnAnyNumberOfThreads) {
  manual_seed(7);
  const Layer layer = Layer::random(3, 40, 50, 20, 20);
  layer.x(1, 3, Slice{.step = 7}, 9).fill_(1e6);
  layer.weight(Slice{.step = 9}, 0, 0, 0).fill_(1e4);
  const ThreadCount one(1);
  const Tensors alone = layer.results();
  const ThreadCount many(5);
  const Tensors shared = layer.results();
  for (std::size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(matches(shared[i], alone[i])) << i;
}

}  // namespace
}  // namespace weft::test::winograd_test
