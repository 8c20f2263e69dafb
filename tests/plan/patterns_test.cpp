// Fused ops that are written out in others. A plan must recognize them and leave near misses alone,
// and either way give the eager result.

#include <cmath>
#include <limits>

#include "plan/fixture.h"

namespace weft::test::patterns_test {
namespace {

using Function = std::function<Tensor(const Tensor& x)>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Whether the plan runs `op`. The results are checked too.
bool has_op(const std::string& op, const Function& function, const Tensor& x) {
  const auto compiled = compile(function);
  EXPECT_TRUE(matches(compiled(x), function(x), rounding)) << compiled.plan(x).explain();
  return runs_op(compiled, x, op);
}

void expect_only_first(const std::string& op, const std::vector<Function>& recognized,
                       const std::vector<Function>& near_misses, const Tensor& x) {
  for (std::size_t i = 0; i < recognized.size(); ++i) {
    EXPECT_TRUE(has_op(op, recognized[i], x)) << "form " << i;
  }
  for (std::size_t i = 0; i < near_misses.size(); ++i) {
    EXPECT_FALSE(has_op(op, near_misses[i], x)) << "near miss " << i;
  }
}

Tensor row_means(const Tensor& x) { return mean(x, -1, {.keepdim = true}); }

Tensor standardized(const Tensor& x, const Tensor& center) {
  const Tensor centered = x - center;
  return centered / sqrt(row_means(centered * centered) + 0.25);
}

TEST(Patterns, LayerNorm) {
  manual_seed(1);
  const Tensor weight = randn({12});
  const Tensor bias = randn({12});
  const auto norm = [](const Tensor& x) { return standardized(x, row_means(x)); };
  expect_only_first("layer_norm",
                    {norm, [&](const Tensor& x) { return bias + weight * norm(x); },
                     [&](const Tensor& x) { return norm(x) * weight.view({12, 1}) + bias; },
                     [&](const Tensor& x) { return norm(x.transpose(1, 2)) + bias; },
                     [&](const Tensor& x) {
                       const Tensor plain = norm(x);
                       return plain * weight + plain;
                     }},
                    {[](const Tensor& x) { return standardized(x, mean(x, 1, {.keepdim = true})); },
                     [](const Tensor& x) { return standardized(x, row_means(x.transpose(1, 2))); },
                     [](const Tensor& x) { return standardized(x, row_means(x).transpose(1, 2)); },
                     [](const Tensor& x) {
                       const Tensor centered = x - row_means(x);
                       return centered / (sqrt(row_means(centered * centered)) + 0.25);
                     }},
                    randn({2, 12, 12}) + 1);
}

TEST(Patterns, RmsNorm) {
  manual_seed(2);
  const Tensor weight = randn({12});
  expect_only_first(
      "rms_norm",
      {[&](const Tensor& x) { return x * rsqrt(row_means(square(x)) + 0.25) * weight; },
       [](const Tensor& x) { return x / sqrt(0.25 + row_means(pow(x, 2))); }},
      {[](const Tensor& x) { return x * rsqrt(mean(square(x), -1) + 0.25); },
       [](const Tensor& x) { return x * rsqrt(sum(square(x), -1, {.keepdim = true}) + 0.25); },
       [](const Tensor& x) { return x.t() * rsqrt(row_means(square(x)) + 0.25); },
       [](const Tensor& x) { return sqrt(row_means(square(x)) + 0.25) / x; },
       [](const Tensor& x) { return x * sqrt(row_means(square(x)) + 0.25); }},
      randn({12, 12}));
}

TEST(Patterns, Gelu) {
  manual_seed(3);
  const double root = std::sqrt(2.0);
  const auto exact = [&](const Tensor& x) { return x * (erf(x / root) + 1) * 0.5; };
  const auto by_tanh = [](double cubic) {
    return [=](const Tensor& x) {
      return 0.5 * x * (1 + tanh(0.7978845608 * (x + cubic * x * x * x)));
    };
  };
  const Tensor x = randn({8, 8}) * 2;
  expect_only_first("gelu",
                    {exact, by_tanh(0.044715),
                     [](const Tensor& y) { return y * (0.5 + 0.5 * erf(y * 0.70710678)); }},
                    {by_tanh(0.045), [](const Tensor& y) { return y * (erf(y / 1.41) + 1) * 0.5; },
                     [&](const Tensor& y) { return y * (erf(y / root) + 1); },
                     [&](const Tensor& y) { return y.t() * (erf(y / root) + 1) * 0.5; }},
                    x);
  EXPECT_FALSE(has_op("gelu", exact, x.to(DType::f64)));
}

class WrittenOutAttention : public testing::Test {
 public:
  /// With `edit` between the first product and the softmax.
  Function with(const Function& edit, int axis = -1) const {
    return [=, this](const Tensor& query) {
      return matmul(softmax(edit(scores(query)), axis), value);
    };
  }
  Tensor scores(const Tensor& query) const { return matmul(query, key.transpose(-1, -2)); }

  Tensor x = sin(arange(2 * 3 * 5 * 8).to(DType::f32)).view({2, 3, 5, 8});
  Tensor key = cos(arange(2 * 3 * 7 * 8).to(DType::f32) * 3).view({2, 3, 7, 8});
  Tensor value = key.slice(3, 2) * 2;
  Tensor bias = key.select(3, 0).unsqueeze(2);
  Tensor is_hidden = arange(7) > arange(5).unsqueeze(1);
};

TEST_F(WrittenOutAttention, IsRecognizedWithScalesAndMasksInAnyOrder) {
  expect_only_first(
      "attention",
      {with([](const Tensor& s) { return s; }), with([&](const Tensor& s) { return s / 3 + bias; }),
       with([&](const Tensor& s) { return (bias + s) * 0.3; }),
       with([&](const Tensor& s) { return masked_fill(s * 0.3, is_hidden, -infinity) + bias; }),
       with([&](const Tensor& s) { return where(is_hidden, s + bias, -3e38); }),
       [&](const Tensor& query) {
         const Tensor weights = softmax(scores(query) + bias, -1);
         return matmul(weights.view({6, 5, 7}), value.reshape({6, 7, 6}));
       }},
      {with([](const Tensor& s) { return s; }, -2), with([](const Tensor& s) { return tanh(s); }),
       with([&](const Tensor& s) { return s * bias; }),
       with([&](const Tensor& s) { return masked_fill(s, is_hidden, -1); }),
       with([](const Tensor& s) { return s.view({2, 3, 7, 5}).transpose(2, 3); }),
       [&](const Tensor& query) {
         const Tensor weights = softmax(scores(query), -1);
         return matmul(weights, value) + weights.slice(3, 1);
       }},
      x);
}

TEST_F(WrittenOutAttention, IsExplainedAsOneKernelOfItsParts) {
  const std::string plan = compile(with([](const Tensor& s) { return s * 0.5; })).plan(x).explain();
  EXPECT_NE(plan.find("matmul + mul + softmax + matmul ("), std::string::npos) << plan;
}

TEST_F(WrittenOutAttention, GivesAQueryThatSeesNoKeyNanOrWithAGuardZeros) {
  const Tensor mask = zeros({5, 7});
  mask(2).fill_(-infinity);
  const Function plain = with([&](const Tensor& s) { return s + mask; });
  const Function guarded = [&](const Tensor& query) {
    const Tensor weights = softmax(scores(query) + mask, -1);
    return matmul(where(isnan(weights), 0, weights), value);
  };
  expect_only_first("attention", {plain, guarded}, {}, x);
  EXPECT_TRUE(all(isnan(compile(plain)(x).select(2, 2))).item<bool>());
  EXPECT_TRUE(matches(compile(guarded)(x).select(2, 2), zeros({2, 3, 6})));
}

TEST_F(WrittenOutAttention, ReadsItsQueryAsItWasBeforeAWrite) {
  const Function function = [&](const Tensor& given) {
    const Tensor query = given + 1;
    const Tensor weights = softmax(scores(query), -1);
    query.zero_();
    return matmul(weights, value) + sum(query);
  };
  EXPECT_TRUE(matches(compile(function)(x), function(x), rounding));
}

TEST_F(WrittenOutAttention, KeepsItsGradientWithANormAndGelu) {
  const Function block = [&](const Tensor& query) {
    const Tensor y =
        with([&](const Tensor& s) { return s / 3 + bias; })(standardized(query, row_means(query)));
    return sum(y * (erf(y / std::sqrt(2.0)) + 1) * 0.5);
  };
  const Tensor query = x.clone().requires_grad_();
  EXPECT_TRUE(
      matches(backward(compile(block)(query))[query], backward(block(query))[query], rounding));
}

TEST(Patterns, AProductAndABiasAreALinearLayer) {
  manual_seed(4);
  const Tensor weight = randn({6, 6});
  const Tensor bias = randn({6});
  expect_only_first("linear", {[&](const Tensor& x) { return bias + matmul(x, weight); }},
                    {[&](const Tensor& x) { return matmul(x, weight) + bias.view({6, 1}); },
                     [&](const Tensor& x) { return matmul(x, weight).t() + bias; }},
                    randn({6, 6}));
}

TEST(Patterns, ZeroPaddingMovesIntoAConvolution) {
  manual_seed(5);
  const Tensor weight = randn({4, 3, 3, 3});
  const auto after = [&](const Function& padding) {
    return [=](const Tensor& x) { return conv2d(padding(x), weight, {}, {.stride = 2}); };
  };
  expect_only_first(
      "pad", {after([](const Tensor& x) { return pad(x, {1, 1, 1, 1}, {.value = 2}); })},
      {after([](const Tensor& x) { return pad(x, {1, 1, 2, 2}); })}, randn({2, 3, 8, 9}));
  for (const Ints& amounts : {Ints{0, 1, 0, 1}, {2, 0, 1, 3}, {-1, 2, 1, 1}}) {
    const Function function = after([&](const Tensor& x) { return pad(x, amounts); });
    const Tensor x = randn({2, 3, 8, 9});
    EXPECT_TRUE(matches(compile(function)(x), function(x), rounding));
  }
}

}  // namespace
}  // namespace weft::test::patterns_test
