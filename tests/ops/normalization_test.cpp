// The fused kernels on long and ragged rows, against the same formulas in plain f64 ops.

#include <cmath>

#include <weft/autograd.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::normalization_test {
namespace {

using test::has_values;
using test::throws;
using Layer = std::function<Tensor(const Tensors&)>;

void expect_agreement(const Layer& fused, const Layer& plain, const std::vector<Shape>& shapes) {
  Tensors single;
  Tensors exact;
  for (const Shape& shape : shapes) {
    single.push_back((randn(shape) + 3).requires_grad_());
    exact.push_back(single.back().detach().to(DType::f64).requires_grad_());
  }
  const Tensor seed = randn(shapes[0]);
  Tensors actual = grad({fused(single)}, single, {.grad_outputs = {seed}});
  Tensors expected = grad({plain(exact)}, exact, {.grad_outputs = {seed.to(DType::f64)}});
  actual.push_back(fused(single));
  expected.push_back(plain(exact));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double scale = amax(abs(expected[i])).item();
    EXPECT_TRUE(has_values(actual[i], expected[i].to_vector<double>(), {.atol = 1e-5 * scale}))
        << shapes[0] << ", result " << i;
  }
}

Tensor standardized(const Tensor& x, const Ints& dims) {
  return (x - mean(x, dims, {true})) / sqrt(var(x, dims, {0, true}) + 1e-5);
}

const Shape matrices[] = {{300, 7}, {100, 77}, {2500, 32}, {3, 9001}};

TEST(Normalization, SoftmaxAgreesWithItsFormula) {
  for (const Shape& shape : matrices) {
    for (const int dim : {0, 1}) {
      const Layer plain = [=](const Tensors& in) {
        return exp(in[0]) / sum(exp(in[0]), dim, {true});
      };
      expect_agreement([=](const Tensors& in) { return softmax(in[0], dim); }, plain, {shape});
      expect_agreement([=](const Tensors& in) { return log_softmax(in[0], dim); },
                       [=](const Tensors& in) { return log(plain(in)); }, {shape});
    }
  }
}

TEST(Normalization, SoftmaxOverChannelsIsThatOfRows) {
  for (const Shape& shape : {Shape{3, 21, 9}, Shape{2, 256, 300}, Shape{2, 1, 8}}) {
    for (const auto op : {softmax, log_softmax}) {
      const Layer across = [=](const Tensors& in) { return op(in[0], 1); };
      const Layer along = [=](const Tensors& in) {
        return op(in[0].transpose(1, 2), 2).transpose(1, 2);
      };
      expect_agreement(across, along, {shape});
      const Tensor x = randn(shape);
      x(0, 0, 1) = NAN;
      x(0, -1, 2) = INFINITY;
      x(1, 0, 3) = -INFINITY;
      x.select(2, 4).fill_(-INFINITY);
      EXPECT_TRUE(test::matches(across({x}), along({x}), {.atol = 1e-5})) << shape;
    }
  }
  for (const auto op : {softmax, log_softmax}) {
    const Layer slope = [=](const Tensors& in) {
      return grad({sum(square(op(in[0], 0)))}, in, {.create_graph = true})[0];
    };
    EXPECT_TRUE(gradcheck(slope, {randn({3, 8}, {.dtype = DType::f64, .requires_grad = true})}));
  }
}

TEST(Normalization, LayerAndRmsNormAgreeWithTheirFormulas) {
  for (const Shape& shape : matrices) {
    const Shape row = {shape[1]};
    expect_agreement([&](const Tensors& in) { return layer_norm(in[0], row, {in[1], in[2]}); },
                     [](const Tensors& in) { return standardized(in[0], 1) * in[1] + in[2]; },
                     {shape, row, row});
    expect_agreement([&](const Tensors& in) { return rms_norm(in[0], row, {in[1], 0.5}); },
                     [](const Tensors& in) {
                       return in[0] / sqrt(mean(square(in[0]), 1, {true}) + 0.5) * in[1];
                     },
                     {shape, row});
  }
}

TEST(Normalization, BatchNormAgreesWithItsFormula) {
  for (const Shape& shape : {Shape{40, 5, 49}, Shape{3, 2, 9001}, Shape{500, 33, 1}, Shape{1, 3, 5},
                             Shape{129, 90, 3}, Shape{50, 4, 2}}) {
    expect_agreement(
        [](const Tensors& in) {
          return batch_norm(in[0], {.weight = in[1], .bias = in[2], .training = true});
        },
        [](const Tensors& in) {
          return standardized(in[0], {0, 2}) * in[1].unsqueeze(1) + in[2].unsqueeze(1);
        },
        {shape, {shape[1]}, {shape[1]}});
  }
}

TEST(Normalization, GroupNormAgreesWithItsFormula) {
  for (const Shape& shape :
       {Shape{5, 6, 49}, Shape{2, 6, 9001}, Shape{90, 12, 8}, Shape{4, 6, 3}}) {
    for (const std::int64_t groups : {1, 3, 6}) {
      const Layer values = [&](const Tensors& in) {
        return standardized(in[0].view({shape[0], groups, -1}), 2).view(shape);
      };
      expect_agreement([&](const Tensors& in) { return group_norm(in[0], groups); }, values,
                       {shape});
      expect_agreement(
          [&](const Tensors& in) {
            return group_norm(in[0], groups, {.weight = in[1], .bias = in[2]});
          },
          [&](const Tensors& in) { return values(in) * in[1].unsqueeze(1) + in[2].unsqueeze(1); },
          {shape, {shape[1]}, {shape[1]}});
    }
  }
}

TEST(Normalization, GroupNormLetsAnUntrackedInputBeReused) {
  const Tensor x = randn({2, 4, 9});
  const Tensor weight = ones({4}, {.requires_grad = true});
  const Tensor expected = sum(group_norm(x, 2), {0, 2});
  const Tensor y = group_norm(x, 2, {.weight = weight});
  x.fill_(0);
  EXPECT_TRUE(test::matches(backward(sum(y))[weight], expected, {.atol = 1e-5}));
}

TEST(Normalization, BatchNormMovesItsRunningStatisticsOnlyWhenItSucceeds) {
  BatchNormOptions options = {
      .running_mean = zeros({1}), .running_var = ones({1}), .training = true, .momentum = 0.5};
  batch_norm(tensor({{1.0}, {5.0}}), options);
  EXPECT_TRUE(
      throws([&] { batch_norm(ones({1, 1}), options); }, ErrorKind::shape, {"more than one"}));
  options.bias = ones({2});
  EXPECT_TRUE(
      throws([&] { batch_norm(ones({2, 1}), options); }, ErrorKind::shape, {"batch_norm: "}));
  EXPECT_TRUE(has_values(options.running_mean, {1.5}));
  EXPECT_TRUE(has_values(options.running_var, {4.5}));
}

TEST(Normalization, EqualValuesHaveNoSpreadAtAll) {
  for (const double value : {0.1, -77.7, 1000.1}) {
    for (const std::int64_t length : {3, 7, 49, 3001}) {
      const Tensor x = full({3, 12, length}, value, {.requires_grad = true});
      const Tensor deviation = weft::std(x, -1);
      for (const Tensor& result :
           {layer_norm(x, length), group_norm(x, 1), batch_norm(x, {.training = true}), deviation,
            backward(sum(deviation))[x]}) {
        EXPECT_FALSE(any(result).item<bool>()) << value << " " << length;
      }
    }
  }
}

TEST(Normalization, TheNormsOfSamplesTakeANegativeEps) {
  const Tensor x = tensor({{-5.0, 5.0}});
  for (const Tensor& y : {layer_norm(x, 2, {.eps = -9}), rms_norm(x, 2, {.eps = -9}),
                          group_norm(x, 1, {.eps = -9})}) {
    EXPECT_TRUE(has_values(y, {-1.25, 1.25}));
  }
}

TEST(Normalization, AnEmptyBatchGivesTheWeightAGradientOfZero) {
  const Tensor weight = ones({2}, {.requires_grad = true});
  for (const Shape& shape : {Shape{0, 2, 9}, Shape{1, 2, 0}, Shape{0, 2}}) {
    const Tensor y = batch_norm(ones(shape), {.weight = weight, .training = true});
    EXPECT_TRUE(has_values(backward(sum(y))[weight], {0, 0})) << shape;
  }
}

TEST(Normalization, ReducingNothingLeavesSecondDerivativesZero) {
  const Tensor x = ones({0}, {.requires_grad = true});
  const Tensor seed = ones({}, {.requires_grad = true});
  for (const Tensor& y : {mean(x), logsumexp(x)}) {
    const Tensor first = grad({y}, {x}, {.grad_outputs = {seed}, .create_graph = true})[0];
    EXPECT_TRUE(has_values(grad({sum(first)}, {seed})[0], {0}));
  }
}

TEST(Normalization, ANanAnywhereInARowFillsItsSoftmax) {
  for (std::int64_t at = 0; at < 37; ++at) {
    const Tensor x = randn({37});
    x(at) = NAN;
    EXPECT_TRUE(all(isnan(softmax(x, 0))).item<bool>()) << at;
  }
}

}  // namespace
}  // namespace weft::normalization_test
