#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::attention_test {
namespace {

Tensor noise(const Shape& shape) { return randn(shape, {.dtype = DType::f64}); }
Tensor tracked(const Shape& shape) { return noise(shape).requires_grad_(); }

constexpr Tolerance rounding{.rtol = 1e-12, .atol = 1e-12};
constexpr auto attention = scaled_dot_product_attention;

Tensor by_hand(const Tensor& query, const Tensor& key, const Tensor& value) {
  const double scale = 1 / std::sqrt(static_cast<double>(query.size(-1)));
  const Tensor weights = exp(sum(query.unsqueeze(-2) * key.unsqueeze(-3), -1) * scale);
  return sum(weights.unsqueeze(-1) * value.unsqueeze(-3), -2) / sum(weights, -1, {.keepdim = true});
}

TEST(Attention, BroadcastsItsOperandsInAnyLayout) {
  const Tensor query = noise({2, 5, 3, 4}).transpose(1, 2);
  const Tensor key = noise({3, 4, 6}).transpose(1, 2);
  const Tensor value = noise({6, 14}).slice(1, 0, {}, 2);
  EXPECT_TRUE(matches(attention(query, key, value, {}), by_hand(query, key, value), rounding));
  const Tensor one = query.select(0, 0).select(0, 0);
  EXPECT_TRUE(matches(attention(one, key, value, {}), by_hand(one, key, value), rounding));
  EXPECT_TRUE(matches(attention(one, one, one, {}), by_hand(one, one, one), rounding));
}

TEST(Attention, LetsHeadsThatWereSplitOffBeJoinedWithoutACopy) {
  const Tensor heads = noise({2, 5, 12}).unflatten(2, {3, 4}).transpose(1, 2);
  EXPECT_TRUE(attention(heads, heads, heads, {}).transpose(1, 2).is_contiguous());
}

TEST(Attention, GivesEachKeyHeadToNeighbouringQueryHeads) {
  const Tensor query = noise({2, 6, 3, 4});
  const Tensor key = noise({2, 2, 5, 4});
  for (const Tensor& value : {noise({2, 2, 5, 7}), noise({2, 3, 5, 7})}) {
    EXPECT_TRUE(matches(attention(query, key, value, {}),
                        by_hand(query, repeat_interleave(key, 3, 1),
                                repeat_interleave(value, 6 / value.size(1), 1)),
                        rounding));
  }
}

TEST(Attention, AveragesTheValuesThatAQuerySees) {
  const Tensor same = zeros({3, 1});
  const Tensor value = tensor({{2.0}, {4.0}, {12.0}});
  const Tensor mask = tensor({false, true, true});
  const Tolerance close{.rtol = 1e-6};
  EXPECT_TRUE(has_values(attention(same, same, value, {.is_causal = true}), {2, 3, 6}, close));
  EXPECT_TRUE(has_values(attention(same, same, value, {.attn_mask = mask}), {8, 8, 8}, close));
  EXPECT_TRUE(has_values(attention(same, same, value, {.attn_mask = mask, .is_causal = true}),
                         {0, 4, 8}, close));
  EXPECT_TRUE(has_values(attention(same, same, value, {.attn_mask = log(tensor({2.0, 0.0, 3.0}))}),
                         {8, 8, 8}, close));
}

TEST(Attention, SurvivesHugeScoresAndPassesNaNOn) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Tensor query = tensor({{1e15}, {-1e15}, {nan}});
  EXPECT_TRUE(has_values(attention(query, tensor({{1.0}, {2.0}}), tensor({{5.0}, {7.0}}), {}),
                         {7, 5, nan}));
}

TEST(Attention, SharesTheGradientEvenlyWhenAFiniteMaskDrownsAllScores) {
  const Tensor value = ones({4, 1}).requires_grad_();
  const Tensor result =
      attention(ones({1, 1}), ones({4, 1}), value, {.attn_mask = full({4}, -1e9)});
  EXPECT_TRUE(has_values(backward(result)[value], {0.25, 0.25, 0.25, 0.25}));
}

TEST(Attention, TakesEmptyOperands) {
  const Tensor query = ones({2, 3, 4}).requires_grad_();
  const Tensor blind = attention(query, ones({2, 0, 4}), ones({2, 0, 5}), {});
  EXPECT_TRUE(matches(blind, zeros({2, 3, 5})));
  EXPECT_TRUE(matches(backward(sum(blind))[query], zeros({2, 3, 4})));
  EXPECT_EQ(attention(ones({0, 3, 4}), ones({0, 2, 4}), ones({0, 2, 5}), {}).shape(),
            Shape({0, 3, 5}));
  EXPECT_TRUE(has_values(attention(ones({1, 0}), ones({2, 0}), tensor({{1.0}, {3.0}}), {}), {2}));
}

TEST(Attention, HasTwoDerivativesEvenWhereAQuerySeesNothing) {
  const auto function = [](const Tensors& in) {
    return attention(in[0], in[1], in[2],
                     {.attn_mask = tensor({false, true, true, true}), .is_causal = true});
  };
  EXPECT_TRUE(gradcheck(function, {tracked({2, 4, 3, 2}), tracked({2, 4, 2}), tracked({2, 4, 3})},
                        {.order = 2}));
}

TEST(Attention, DifferentiatesAnAdditiveMask) {
  const auto function = [](const Tensors& in) {
    return attention(in[0], in[1], in[1], {.attn_mask = in[2], .scale = 0.3});
  };
  EXPECT_TRUE(
      gradcheck(function, {tracked({2, 3, 2}), tracked({1, 4, 2}), tracked({3, 4})}, {.order = 2}));
}

TEST(Attention, DropsWeightsAndScalesUpTheRest) {
  // With equal scores and the identity as values, the result is the weights themselves.
  const Tensor weights = attention(zeros({64, 1}), zeros({64, 1}), eye(64), {.dropout_p = 0.75});
  EXPECT_TRUE(all((weights == 0) | (weights == 1.0 / 16)).item<bool>());
  EXPECT_NEAR(mean((weights == 0).to(DType::f32)).item(), 0.75, 0.05);
}

TEST(Attention, NamesWhatDoesNotFit) {
  const Tensor x = ones({4, 3, 2});
  const auto fails = [&](const Tensor& key, const Tensor& value, const AttentionOptions& options,
                         ErrorKind kind, std::string_view phrase) {
    return throws([&] { attention(x, key, value, options); }, kind,
                  {"scaled_dot_product_attention: ", phrase});
  };
  EXPECT_TRUE(fails(ones({4, 3, 5}), x, {}, ErrorKind::shape, "[4, 3, 5]"));
  EXPECT_TRUE(fails(x, ones({4, 6, 2}), {}, ErrorKind::shape, "[4, 6, 2]"));
  EXPECT_TRUE(fails(ones({3, 3, 2}), x, {}, ErrorKind::shape, "heads"));
  EXPECT_TRUE(fails(x, x.to(DType::f16), {}, ErrorKind::dtype, "f16"));
  EXPECT_TRUE(fails(x, Tensor(), {}, ErrorKind::argument, "value"));
  EXPECT_TRUE(fails(x, x, {.attn_mask = ones({2, 3})}, ErrorKind::shape, "mask [2, 3]"));
  EXPECT_TRUE(fails(x, x, {.attn_mask = arange(3)}, ErrorKind::dtype, "mask"));
  EXPECT_TRUE(fails(x, x, {.dropout_p = 1.5}, ErrorKind::argument, "dropout_p"));
  EXPECT_TRUE(fails(x, x, {.scale = std::nan("")}, ErrorKind::argument, "scale"));
}

TEST(Attention, TakesMemoryInProportionToTheLengthInBothDirections) {
  const auto peak_for = [](std::int64_t length) {
    const Tensor x = randn({1, 2, length, 8}, {.requires_grad = true});
    const std::int64_t before = memory::statistics().live_bytes;
    memory::reset_peak();
    backward(sum(scaled_dot_product_attention(x, x, x, {.is_causal = true})));
    return memory::statistics().peak_bytes - before;
  };
  const ThreadLimit alone(1);
  EXPECT_LE(peak_for(1024), 4 * peak_for(256));
}

}  // namespace
}  // namespace weft::test::attention_test
