// Products with quantized weights on the CPU. tests/gpu/quantized_test.cpp has the other devices.

#include <weft/weft.h>

#include "support/expect.h"
#include "support/quantized.h"

namespace weft::test::quantized_product_test {
namespace {

Tensor turned(const TestWeight& weight) { return weight.values.transpose(0, 1); }

TEST(QuantizedLinear, TakesEveryFormatInBothLayouts) {
  for (const std::string_view name : block_format_names) {
    const TestWeight weight = random_weight(name, {37, 512});
    for (const std::int64_t rows : {1, 3, 21}) {
      expect_right_linear(weight, exact_activations({rows, 512}));
      expect_right_linear(weight.packed(), exact_activations({rows, 512}));
    }
  }
}

TEST(QuantizedLinear, TakesActivationsOfAnyDTypeAndLayout) {
  for (const std::string_view name : {"q4_0", "palette", "f16"}) {
    const TestWeight weight = random_weight(name, {20, 96}).packed();
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
      const Tensor x = exact_activations({2, 5, 96}, dtype);
      const Tensor by_columns = x.transpose(0, 2).contiguous().transpose(0, 2);
      for (const Tensor& view : Tensors{x, x(1, 2), x.transpose(0, 1), by_columns, by_columns(1),
                                        x(0, 0).expand({4, 96}), x.narrow(1, 0, 0)}) {
        expect_right_linear(weight, view);
      }
    }
  }
}

TEST(QuantizedLinear, TakesEmptyWeights) {
  for (const std::string_view name : {"q8_0", "bf16"}) {
    expect_right_linear(random_weight(name, {5, 0}).packed(), exact_activations({3, 0}));
    expect_right_linear(random_weight(name, {0, 32}).packed(), exact_activations({3, 32}));
  }
}

TEST(QuantizedLinear, MixesFloatDTypesOnEveryPathOfTheGemm) {
  // Rows, outputs and depth: tiny, thin in either direction, deep, and blocked in either direction.
  const std::vector<Shape> sizes = {{2, 3, 4},    {1, 70, 300}, {70, 2, 300},
                                    {3, 4, 9000}, {90, 40, 50}, {20, 130, 70}};
  for (const auto& [name, dtype] : {std::pair{"f16", DType::f32}, std::pair{"bf16", DType::f32},
                                    std::pair{"f32", DType::bf16}, std::pair{"bf16", DType::f16}}) {
    for (const Shape& size : sizes) {
      const TestWeight weight = random_weight(name, {size[1], size[2]});
      const Tensor by_columns = weight.stored.data().transpose(0, 1).contiguous().transpose(0, 1);
      const Tensor x = exact_activations({size[0], size[2]}, dtype);
      expect_right_linear(weight, x);
      expect_right_linear({QuantizedTensor(by_columns), weight.values}, x);
      EXPECT_TRUE(is_product(linear(x, weight.stored), x, turned(weight)));
    }
  }
}

TEST(QuantizedLinear, NeverHoldsALargeWeightInFloats) {
  // Rows are repeated, since the naive decoder is slow.
  const Tensor order = arange(2100) % 11;
  for (const std::string_view name : {"q4_0", "palette"}) {
    const TestWeight few = random_weight(name, {11, 1536});
    const QuantizedTensor stored(few.stored.format(), {2100, 1536},
                                 index_select(few.stored.data(), 0, order));
    const TestWeight weight{stored.packed(), index_select(few.values, 0, order)};
    const Tensor x = exact_activations({9, 1536}).requires_grad_();
    expect_right_linear(weight, x);
    expect_right_linear(weight, x.to(DType::bf16));

    memory::reset_peak();
    const std::int64_t before = memory::statistics().live_bytes;
    backward(sum(linear(x, weight.stored)));
    EXPECT_LT(memory::statistics().peak_bytes - before, weight.values.numel() * 4 / 2);
  }
}

TEST(QuantizedLinear, HasGradientsOfHigherOrder) {
  const TestWeight weight = random_weight("q4_k", {19, 256}).packed();
  const Tensor x = exact_activations({3, 256}).requires_grad_();
  const Tensor g = randn({3, 19}).requires_grad_();
  const Tensor h = randn({3, 256}).requires_grad_();
  const Tensor k = randn({3, 19});
  const auto slope = [](const Tensor& y, const Tensor& of, const Tensor& seed) {
    return grad({y}, {of}, {.grad_outputs = {seed}, .create_graph = true})[0];
  };
  const Tensor second = slope(slope(linear(x, weight.stored), x, g), g, h);
  EXPECT_TRUE(is_product(second, h, turned(weight)));
  EXPECT_TRUE(is_product(slope(second, h, k), k, weight.values));
}

TEST(QuantizedLinear, NarrowsOnlyTheActivationsUnderAutocast) {
  const TestWeight weight = random_weight("q8_0", {2, 8, 64});
  const QuantizedTensor first(weight.stored.format(), {8, 64}, weight.stored.data()(0));
  const Tensor x = exact_activations({3, 1, 64});
  const Tensor narrow = x.to(DType::bf16);
  const Tensor bias = randn({8});
  const Tensor chosen = tensor({{1}, {0}, {1}});
  const Tensor expected = linear(narrow, first, bias.to(DType::bf16)).to(DType::f32);
  const Tensor of_experts = expert_linear(narrow, weight.stored, chosen).to(DType::f32);

  const Autocast autocast(DType::bf16);
  EXPECT_TRUE(matches(linear(x, first, bias), expected));
  EXPECT_TRUE(matches(linear_each(x, {first, first}, {Tensor(), bias})[1], expected));
  EXPECT_TRUE(matches(expert_linear(x, weight.stored, chosen), of_experts));
}

TEST(QuantizedLinear, RefusesWhatDoesNotFit) {
  const QuantizedTensor weight = random_weight("q4_0", {4, 32}).stored;
  const Tensor x = ones({2, 32});
  EXPECT_TRUE(throws([&] { linear(ones({2, 31}), weight); }, ErrorKind::shape,
                     {"linear", "[2, 31]", "[4, 32]"}));
  EXPECT_TRUE(throws([&] { linear(x, random_weight("q4_0", {32}).stored); }, ErrorKind::shape,
                     {"[out, in]"}));
  EXPECT_TRUE(throws([&] { linear(x, weight, ones({5})); }, ErrorKind::shape, {"bias [4]"}));
  EXPECT_TRUE(throws([&] { linear(x.to(DType::f64), weight); }, ErrorKind::dtype, {"f64"}));
  EXPECT_TRUE(
      throws([&] { linear(x, weight, ones({4}, {DType::f16})); }, ErrorKind::dtype, {"f16"}));
  EXPECT_TRUE(throws([&] { linear(Tensor(), weight); }, ErrorKind::argument, {"input"}));
  EXPECT_TRUE(throws([&] { linear_each(x, {weight, weight}, {ones({4})}); }, ErrorKind::argument,
                     {"2 weights"}));
  const QuantizedTensor tracked(ones({4, 32}).requires_grad_());
  EXPECT_TRUE(throws([&] { backward(sum(linear(x, tracked))); }, ErrorKind::autograd, {"detach"}));
}

TEST(LinearEach, GivesEachWeightsProductAndTheSumOfTheirGradients) {
  const std::vector weights = {random_weight("q4_k", {20, 256}).packed(),
                               random_weight("bf16", {7, 256}), random_weight("q6_k", {33, 256})};
  const Tensor x = exact_activations({2, 3, 256}).requires_grad_();
  const Tensors biases = {Tensor(), randn({7}), randn({33}).requires_grad_()};
  const Tensors y =
      linear_each(x, {weights[0].stored, weights[1].stored, weights[2].stored}, biases);
  ASSERT_EQ(y.size(), 3U);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(is_product(y[i], x, turned(weights[i]), biases[i]));

  const Tensor g = randn({2, 3, 53});
  const Gradients grads = backward(sum(cat({y[0], y[2]}, -1) * g));
  EXPECT_TRUE(is_product(grads[x], g, cat({weights[0].values, weights[2].values}, 0)));
  EXPECT_TRUE(matches(grads[biases[2]], sum(g.narrow(2, 20, 33), {0, 1}), {1e-5, 1e-6}));
  EXPECT_TRUE(linear_each(x, {}).empty());
}

TEST(ExpertLinear, MultipliesEachPairByItsExpert) {
  for (const std::string_view name : {"q4_k", "mxfp4", "palette", "bf16"}) {
    const TestWeight weight = random_weight(name, {5, 19, 768});
    for (const std::int64_t tokens : {1, 13}) {
      const Tensor chosen = randint(0, 5, {3, tokens}).transpose(0, 1);
      expect_right_experts(weight, exact_activations({tokens, 3, 768}), chosen);
      expect_right_experts(weight.packed(), exact_activations({tokens, 1, 768}), chosen);
      expect_right_experts(weight.packed(), exact_activations({1, tokens, 3, 768}, DType::f16),
                           chosen.to(DType::i32).unsqueeze(0));
    }
    expect_right_experts(weight, exact_activations({1, 768}), tensor({4, 4}));
    EXPECT_EQ(expert_linear(ones({0, 1, 768}), weight.stored, zeros({0, 2}, {DType::i64})).shape(),
              (Shape{0, 2, 19}));
  }
}

TEST(ExpertLinear, HasASecondGradient) {
  const TestWeight weight = random_weight("q5_1", {3, 10, 64}).packed();
  const Tensor chosen = tensor({{2, 0}, {1, 2}});
  const Tensor x = exact_activations({2, 1, 64}).requires_grad_();
  const Tensor g = randn({2, 2, 10}).requires_grad_();
  const Tensor h = randn({2, 1, 64});
  const Tensor slope = grad({expert_linear(x, weight.stored, chosen)}, {x},
                            {.grad_outputs = {g}, .create_graph = true})[0];
  const Tensor second = grad({slope}, {g}, {.grad_outputs = {h}})[0];
  EXPECT_TRUE(
      is_product(second.unsqueeze(-2), h.unsqueeze(-2), weight.values(chosen).transpose(-1, -2)));
}

TEST(ExpertLinear, RefusesWhatDoesNotFit) {
  const QuantizedTensor weight = random_weight("q8_0", {3, 4, 32}).stored;
  const auto running = [&](const Shape& shape, const Tensor& chosen) {
    return [&weight, shape, chosen] { expert_linear(ones(shape), weight, chosen); };
  };
  EXPECT_TRUE(throws(running({1, 32}, tensor({0, 3})), ErrorKind::index, {"expert_linear", "3"}));
  EXPECT_TRUE(throws(running({1, 32}, tensor({-1, 0})), ErrorKind::index, {"-1"}));
  EXPECT_TRUE(throws(running({3, 32}, tensor({0, 1})), ErrorKind::shape, {"[3, 32]", "[2]"}));
  EXPECT_TRUE(throws(running({2, 64}, tensor({0, 1})), ErrorKind::shape, {"[3, 4, 32]"}));
  EXPECT_TRUE(throws(running({2, 1, 32}, tensor({0, 1})), ErrorKind::shape, {"[2, 1, 32]"}));
  EXPECT_TRUE(throws(running({2, 32}, ones({2})), ErrorKind::dtype, {"f32"}));
  EXPECT_TRUE(throws(running({2, 32}, Tensor()), ErrorKind::argument, {"chosen"}));
}

}  // namespace
}  // namespace weft::test::quantized_product_test
