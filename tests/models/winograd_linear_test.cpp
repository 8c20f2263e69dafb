// On other processors than Zen 5 these test the plain product, which meets the same bounds.

#include "blocks/winograd_linear.h"

#include <cmath>
#include <random>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::winograd_linear_test {
namespace {

auto planned(const nn::Linear& layer) {
  return compile([layer](const Tensor& x) { return models::call_linear(layer, x); },
                 {.inference = true});
}

Tensor in_f64(const Tensor& x) { return x.defined() ? x.detach().to(DType::f64) : x; }

/// Rows of very different sizes, in which one element in 100 is far larger than the others.
Tensor wild_rows(std::int64_t rows, std::int64_t depth) {
  const Tensor outliers = where(rand({rows, depth}) < 0.01, 300.0, 1.0).to(DType::f32);
  return randn({rows, depth}) * outliers * exp(randn({rows, 1}) * 5);
}

TEST(WinogradLinear, ErrsByAFewRoundingsOfTheNormsAtAnySizeAndScale) {
  manual_seed(0);
  std::mt19937 random(0);
  const auto draw = [&](std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random() % (most - least + 1));
  };
  for (const std::int64_t depth : {1, 2, 3, 47, 50, 383, 384, 385, 770, 1024}) {
    const std::int64_t rows = depth == 47 || depth == 385 ? 400 : draw(7, 30);
    const std::int64_t columns = depth == 47 || depth == 770 ? 450 : draw(48, 120);
    SCOPED_TRACE(testing::Message() << rows << " x " << depth << " x " << columns);
    const Tensor x = wild_rows(rows, depth);
    const Tensor weight = wild_rows(columns, depth);
    const Tensor error =
        abs(in_f64(planned(nn::Linear(weight))(x)) - linear(in_f64(x), in_f64(weight)));
    const Tensor norms =
        sqrt(sum(square(in_f64(x)), 1).unsqueeze(1) * sum(square(in_f64(weight)), 1));
    EXPECT_LT(amax(error / norms).item(), 3e-6);
  }
}

TEST(WinogradLinear, RunsABiasAndAnEpilogueAndFollowsItsWeight) {
  manual_seed(0);
  const nn::Linear layer(400, 430);
  const Tensor x = randn({2, 400, 101}).transpose(1, 2);
  const Tensor other = randn({2, 101, 430});
  const auto plan =
      compile([&](const Tensor& y) { return gelu(models::call_linear(layer, y)) + other; },
              {.inference = true});
  for (int round = 0; round < 2; ++round) {
    const Tensor wanted =
        gelu(linear(in_f64(x), in_f64(layer.weight), in_f64(layer.bias))) + in_f64(other);
    EXPECT_TRUE(matches(plan(x), wanted.to(DType::f32), {1e-5, 1e-5}));
    layer.weight.detach().mul_(-1);
  }
  const Tensor on_all_threads = plan(x);
  const ThreadLimit one(1);
  EXPECT_TRUE(matches(plan(x), on_all_threads));
}

TEST(WinogradLinear, KeepsZerosAndNansToTheirRows) {
  manual_seed(0);
  const nn::Linear layer(20, 50);
  const Tensor x = randn({9, 20});
  x(3).zero_();
  x(4, 19).fill_(std::nan(""));
  const Tensor y = planned(layer)(x);
  EXPECT_TRUE(matches(y(3), layer.bias.detach(), {0, 1e-20}));
  EXPECT_TRUE(has_values(sum(isnan(y).to(DType::f32), 1), {0, 0, 0, 0, 50, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace weft::test::winograd_linear_test
