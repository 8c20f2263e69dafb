// Quantized weights in plans.

#include <weft/weft.h>

#include "support/expect.h"
#include "support/quantized.h"

namespace weft::test::quantized_plan_test {
namespace {

constexpr Tolerance to_rounding = {1e-5, 1e-5};

/// It has the name and the sizes of Q4_0, but each element is `factor` times the first byte.
BlockFormat false_q4_0(double factor, BlockFormat::Encoder encode = {}) {
  const auto decode = [=](const BlockBytes& block, const tile::Value&) {
    return cast(block.u8(0), DType::f32) * factor;
  };
  return {"q4_0", 32, 18, decode, std::move(encode)};
}

TEST(QuantizedPlans, KeepNoWeightInFloats) {
  for (const std::string_view name : {"q8_0", "bf16"}) {
    const QuantizedTensor weight = random_weight(name, {64, 64}).stored.packed();
    const auto function = [&](const Tensor& x) {
      return linear(x, weight) + matmul(x, dequantize(weight));
    };
    const auto compiled = compile(function, {.inference = true});
    const Tensor x = exact_activations({16, 64});
    EXPECT_TRUE(matches(compiled(x), function(x), to_rounding));
    EXPECT_EQ(compiled.plan(x).constant_bytes(), 0);
  }
}

TEST(QuantizedPlans, MergeEqualProductsAndFuseTheirEpilogues) {
  const QuantizedTensor gate = random_weight("q4_k", {40, 256}).stored.packed();
  const QuantizedTensor up = random_weight("f16", {40, 256}).stored;
  const auto function = [&](const Tensor& x) {
    return Tensors{relu(linear_each(x, {up, gate})[0] + 1), linear_each(x, {up, gate})[1] * 2,
                   silu(linear(x, gate))};
  };
  const auto compiled = compile(function, {.inference = true});
  for (const std::int64_t rows : {1, 30}) {
    const Tensor x = exact_activations({rows, 256});
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(matches(compiled(x)[i], function(x)[i], to_rounding));
    EXPECT_EQ(compiled.plan(x).kernel_count(), 3) << compiled.plan(x).explain();
  }
}

TEST(QuantizedPlans, PadTheTokens) {
  const QuantizedTensor table = random_weight("f16", {10, 32}).stored;
  const QuantizedTensor rows = random_weight("q4_0", {10, 32}).stored.packed();
  const QuantizedTensor experts = random_weight("q8_0", {3, 8, 32}).stored.packed();
  const auto function = [&](const Tensor& ids) {
    const Tensor x = embedding(ids, table) + embedding(ids, rows);
    const Tensor chosen = topk(linear_each(x, {table, rows})[1].narrow(1, 0, 3).clone(), 2).indices;
    return expert_linear(x.unsqueeze(1), experts, chosen);
  };
  const VaryingAxis tokens{.name = "tokens", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const auto compiled = compile(function, {.inference = true, .axes = {tokens}});
  for (const std::int64_t count : {5, 6, 7}) {
    const Tensor ids = randint(0, 10, {count});
    EXPECT_TRUE(matches(compiled(ids), function(ids), to_rounding));
  }
  EXPECT_EQ(compiled.cache().statistics().entries, 1);
}

TEST(QuantizedPlans, HaveGradients) {
  const TestWeight weight = random_weight("q6_k", {24, 256}).packed();
  const auto compiled = compile([&](const Tensor& x) { return linear(x, weight.stored); });
  const Tensor x = exact_activations({5, 256}).requires_grad_();
  const Tensor g = randn({5, 24});
  EXPECT_TRUE(is_product(backward(sum(compiled(x) * g))[x], g, weight.values));
}

TEST(QuantizedPlans, TellFormatsOfOneNameApart) {
  const Tensor bytes = ones({1, 18}, {DType::u8});
  const std::vector<QuantizedTensor> weights = {{false_q4_0(2), {1, 32}, bytes},
                                                {false_q4_0(3), {1, 32}, bytes}};
  EXPECT_FALSE(weights[0].packed().is_interleaved());
  const auto compiled = compile([&](const Tensor& x, const Tensor& ids) {
    return Tensors{linear(x, weights[0]) + linear(x, weights[1]),
                   embedding(ids, weights[0]) * embedding(ids, weights[1])};
  });
  const Tensors results = compiled(ones({32}), tensor({0}));
  EXPECT_TRUE(has_values(results[0], {32 * 2 + 32 * 3}));
  EXPECT_TRUE(has_values(results[1], std::vector<double>(32, 2 * 3)));
}

TEST(QuantizedPlans, KeepAFormatJustAsLongAsTheyAndAutogradNeedIt) {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> format_lives = token;
  std::optional<QuantizedTensor> weight(std::in_place,
                                        false_q4_0(2, [kept = std::move(token)](auto, auto) {}),
                                        Shape{1, 32}, ones({1, 18}, {DType::u8}));
  const Tensor x = ones({32}).requires_grad_();
  Tensor y = linear(x, *weight);
  {
    const auto compiled =
        compile([&](const Tensor& in) { return linear(in, *weight) + 1; }, {.inference = true});
    EXPECT_TRUE(has_values(compiled(x), {65}));
    weight.reset();
    EXPECT_TRUE(has_values(compiled(x), {65}));
  }
  EXPECT_TRUE(has_values(backward(sum(y))[x], std::vector<double>(32, 2)));
  EXPECT_FALSE(format_lives.expired());
  y = Tensor();
  EXPECT_TRUE(format_lives.expired());
}

}  // namespace
}  // namespace weft::test::quantized_plan_test
