// The public layer in the forms that the text encoders do not reach.

#include <weft/models.h>
#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::transformer_layer_test {
namespace {

using namespace models;

constexpr Tolerance f32_rounding = {1e-4, 1e-4};

constexpr LayerNames plain = {.attention = {.query_key_value = "a.in", .output = "a.out"},
                              .mlp = {.up = "up", .down = "down"}};

LayerSettings small() { return {.width = 8, .heads = 2, .inner = 4, .activation = relu}; }

/// A layer of `plain` for one text of [length, 8], with all scores written out.
Tensor written_out(const nn::Module& layer, const Tensor& x, const Tensor& bias,
                   const Tensor& is_seen) {
  const StateDict p = layer.state_dict();
  const auto project = [&](const std::string& name, const Tensor& y) {
    return linear(y, p.at(name + ".weight"), p.at(name + ".bias"));
  };
  const Tensors three = project("a.in", x).unflatten(1, {3, 2, 4}).permute({1, 2, 0, 3}).unbind();
  const Tensor scores = matmul(three[0], three[1].transpose(1, 2)) / 2 + bias;
  const Tensor mixed = matmul(softmax(where(is_seen, scores, -1e30), 2), three[2]);
  const Tensor y = x + project("a.out", mixed.transpose(0, 1).flatten(1));
  return y + project("down", relu(project("up", y)));
}

TEST(TransformerLayer, ATextSeesOnlyItsWindowOfItselfWhetherPaddedOrPacked) {
  manual_seed(0);
  const Tensor x = randn({1, 160, 8}).requires_grad_();
  const Tensor bias = randn({2, 160, 160});
  const Tensor places = arange(160);
  const Tensor distance = places - places.unsqueeze(1);
  // Texts of 150 and 7 tokens, and then padding.
  const Tensor segments = where(places < 157, (places >= 150).to(DType::i64), -1).unsqueeze(0);
  for (const bool is_causal : {false, true}) {
    for (const std::int64_t window : {0, 5, 70, 1000}) {
      SCOPED_TRACE(testing::Message() << is_causal << ' ' << window);
      LayerSettings settings = small();
      settings.is_causal = is_causal;
      settings.window = window;
      const TransformerLayer layer(plain, settings);
      const Tensor is_seen = logical_and(distance >= -window, distance <= (is_causal ? 0 : window));
      const auto alone = [&](std::int64_t start, std::int64_t length) {
        const auto corner = [&](const Tensor& y) {
          return y.narrow(-1, 0, length).narrow(-2, 0, length);
        };
        return written_out(layer, x(0).narrow(0, start, length), corner(bias), corner(is_seen));
      };
      const Tensor wanted = cat({alone(0, 150), alone(150, 7)});
      const Tensor padded = layer(x, {.is_token = segments == 0, .position_bias = bias});
      EXPECT_TRUE(matches(padded(0).narrow(0, 0, 150), wanted.narrow(0, 0, 150), f32_rounding));
      const Tensor packed =
          layer(x, {.segments = segments, .position_bias = bias})(0).narrow(0, 0, 157);
      EXPECT_TRUE(matches(packed, wanted, f32_rounding));
      EXPECT_TRUE(matches(backward(sum(square(packed)))[x], backward(sum(square(wanted)))[x],
                          f32_rounding));
    }
  }
}

TEST(TransformerLayer, DropsWholePathsOfSingleMembers) {
  manual_seed(0);
  LayerSettings settings = small();
  settings.dropout.path = 0.5;
  const TransformerLayer layer(plain, settings);
  const Tensor x = randn({1, 3, 8}).expand({400, 3, 8});
  // A quarter of the members lose both blocks, and come out as they went in.
  const double unchanged = sum(all(layer(x) == x, {1, 2}).to(DType::f32)).item();
  EXPECT_NEAR(unchanged, 100, 35);
  const Tensor without = layer(x, {.is_inference = true});
  layer.eval();
  EXPECT_TRUE(matches(without, layer(x)));
}

TEST(TransformerLayer, RefusesWhatDoesNotMakeALayer) {
  EXPECT_TRUE(throws([] { TransformerLayer(plain, {}); }, ErrorKind::argument, {"a width"}));
  EXPECT_TRUE(throws([] { TransformerLayer({.mlp = plain.mlp}, small()); }, ErrorKind::argument,
                     {"query_key_value"}));
  EXPECT_TRUE(throws([] { TransformerLayer({.attention = plain.attention}, small()); },
                     ErrorKind::argument, {"gate_up"}));
  const TransformerLayer layer(plain, small());
  EXPECT_TRUE(throws([&] { layer(ones({3, 8})); }, ErrorKind::shape, {"[batch, length, 8]"}));
  EXPECT_TRUE(throws([&] { layer(ones({1, 3, 8}), {.segments = arange(3)}); }, ErrorKind::shape,
                     {"segments"}));
}

TEST(RelativePositionBias, HasTheBucketsOfTransformers) {
  const nn::Embedding buckets(arange(32).to(DType::f32).unsqueeze(1));
  const Tensor keys = tensor({0, 109, 110, 136, 137, 184, 185, 193, 200, 201, 208, 264, 999});
  EXPECT_TRUE(has_values(relative_position_bias(buckets, tensor({200}), keys),
                         {15, 15, 14, 14, 13, 10, 9, 7, 0, 17, 24, 30, 31}));
  EXPECT_TRUE(
      has_values(relative_position_bias(buckets, tensor({200}), keys, {.is_bidirectional = false}),
                 {31, 29, 29, 26, 26, 16, 15, 7, 0, 0, 0, 0, 0}));
}

TEST(WeightsToSave, HasATiedTensorOnce) {
  nn::Module model;
  const nn::Embedding table = add_at(model, "body.tokens", nn::Embedding(4, 32));
  model.add("head", nn::Linear(table.weight));
  for (int round = 0; round < 2; ++round) {
    const StateDict weights = weights_to_save(model);
    ASSERT_EQ(weights.size(), 1U);
    EXPECT_EQ(weights.at("body.tokens.weight").shape(), (Shape{4, 32}));
    nn::quantize(model, BlockFormat::named("q8_0"));
  }
}

}  // namespace
}  // namespace weft::test::transformer_layer_test
