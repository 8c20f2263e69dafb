// Gradients of compiled functions, and gradients inside them.

#include <algorithm>

#include <weft/profiler.h>

#include "plan/fixture.h"

namespace weft::test::gradient_test {
namespace {

Tensor leaf(double value) { return full({2}, value).requires_grad_(); }

TEST(CompiledGradient, LeavesOutTheOutputsThatWereNotUsed) {
  const Tensor a = leaf(2);
  const Tensor b = leaf(3);
  const auto heads = compile([&](const Tensor& x) { return Tensors{x * a, sqrt(x) * b, x * 5}; });
  const Tensor x = leaf(0);
  const Gradients first = backward(sum(heads(x)[0]));
  EXPECT_TRUE(has_values(first[x], {2, 2}));
  EXPECT_FALSE(first.contains(b));

  const Tensors some = heads(x);
  EXPECT_TRUE(has_values(backward(sum(some[0] + some[2]))[x], {7, 7}));
  const Tensor y = leaf(4);
  const Tensors every = heads(y);
  const Gradients all = backward(sum(every[0] + every[1] + every[2]));
  EXPECT_TRUE(has_values(all[y], {7.75, 7.75}));
  EXPECT_TRUE(has_values(all[b], {2, 2}));
}

/// Gives 2x and 3x.
struct Multiples : Op {
  explicit Multiples(bool differentiable) : has_rule(differentiable) {}

  std::string_view name() const override { return "multiples"; }
  Specs outputs(const Specs& in) const override { return {in[0], in[0]}; }
  bool portable(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(in[0] * 2);
    out[1].copy_(in[0] * 3);
    return true;
  }
  Tensors backward(const Backward& context) const override {
    return has_rule ? Tensors{context.grads[0] * 2 + context.grads[1] * 3} : Tensors();
  }

  bool has_rule;
};

TEST(CompiledGradient, NeedsOnlyTheRulesThatTheUsedOutputsReach) {
  const auto function = compile([](const Tensor& x) {
    const Tensor square = x * x;
    return Tensors{square * 5, apply(Multiples(false), {square})[0] + square, square};
  });
  const Tensor x = leaf(1);
  const Tensors some = function(x);
  EXPECT_TRUE(has_values(backward(sum(some[0] + some[2]))[x], {12, 12}));
  EXPECT_TRUE(throws([&] { backward(sum(function(x)[1])); }, ErrorKind::autograd, {"multiples"}));
  EXPECT_TRUE(has_values(backward(sum(function(x)[2]))[x], {2, 2}));
}

TEST(CompiledGradient, GivesAnOpZerosForItsUnusedOutputs) {
  const auto function = compile([](const Tensor& x) {
    const Tensors both = apply(Multiples(true), {x});
    return Tensors{sum(both[0]), sum(both[1]), sqrt(both[1] - 3)};
  });
  const Tensor x = leaf(1);
  EXPECT_TRUE(has_values(backward(function(x)[0])[x], {2, 2}));
  EXPECT_TRUE(has_values(backward(function(x)[1])[x], {3, 3}));
  const Tensors two = function(x);
  EXPECT_TRUE(has_values(backward(two[0] + two[1] * 10)[x], {32, 32}));
}

TEST(CompiledGradient, StopsAtAFlatFunctionAsAnEagerPassDoes) {
  const Tensor x = leaf(0);
  const auto flat = [](const Tensor& y) { return floor(y); };
  EXPECT_TRUE(matches(backward(sum(compile(flat)(sqrt(x))))[x], backward(sum(flat(sqrt(x))))[x]));
}

TEST(CompiledGradient, GivesNoneToAWeightThatWasDetached) {
  const Tensor weight = leaf(3);
  const Tensor x = leaf(1);
  const auto function = compile([&](const Tensor& y) { return sum(y * (weight * 2).detach()); });
  EXPECT_FALSE(backward(function(x)).contains(weight));
}

TEST(CompiledGradient, WalksALongChainOfCallsWithSeveralOutputs) {
  const auto step = compile(
      [](const Tensor& a, const Tensor& b) { return Tensors{(a + b) / 2, (a + b) / 2 + 1}; });
  const Tensor x = leaf(0);
  Tensors state = {x, x};
  for (int round = 0; round < 100; ++round) state = step(state);
  EXPECT_TRUE(has_values(backward(sum(state[0]))[x], {1, 1}));
}

TEST(CompiledGradient, AddsTheGradientsOfAllSlicesIntoOneTensor) {
  constexpr std::int64_t steps = 50;
  const auto sums = compile([](const Tensor& x) {
    Tensors totals = {x.select(1, 0) * 0, x.select(1, 0) * 0};
    for (std::int64_t t = 0; t < steps; ++t) totals[t % 2] = totals[t % 2] + x.select(1, t) * t;
    return totals;
  });
  const Tensor x = ones({3, 2 * steps}).requires_grad_();
  for (const bool has_odd_steps : {true, false}) {
    std::vector<double> expected;
    for (std::int64_t i = 0; i < x.numel(); ++i) {
      const std::int64_t t = i % x.size(1);
      expected.push_back(t < steps && (has_odd_steps || t % 2 == 0) ? static_cast<double>(t) : 0);
    }
    const Tensors totals = sums(x);
    const Tensor loss = sum(has_odd_steps ? totals[0] + totals[1] : totals[0]);
    const Profiler profiler;
    EXPECT_TRUE(has_values(backward(loss)[x], expected));
    const std::vector<ProfileRow> rows = profiler.rows();
    EXPECT_EQ(std::ranges::count(rows, "overwrite", &ProfileRow::name), 0);
    EXPECT_GT(std::ranges::count(rows, "sum_of_windows", &ProfileRow::name), 0);
  }
}

TEST(CompiledGradient, KeepsWhatTheFunctionTracksUnderNoGrad) {
  const auto squared = [](const Tensor& x) {
    const GradMode tracking(true);
    return x * x;
  };
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0}}, .outputs = {{0, 0}}, .buckets = {4}};
  const Tensor x = leaf(3);
  for (const CompileOptions& options : {CompileOptions{}, CompileOptions{.axes = {rows}}}) {
    const Tensor y = [&] {
      const NoGrad no_grad;
      return compile(squared, options)(x);
    }();
    EXPECT_TRUE(has_values(backward(sum(y))[x], {6, 6}));
  }
  EXPECT_FALSE(compile(squared, {.inference = true})(x).requires_grad());

  // Within another function, too, padding alone tracks nothing.
  const auto same = compile([](const Tensor& given) { return given; }, {.axes = {rows}});
  const NoGrad no_grad;
  EXPECT_FALSE(compile([&](const Tensor& given) { return same(given); })(x).requires_grad());
}

TEST(CompiledGradient, GoesOnPastAnInputWhenTakenInside) {
  const Tensor weight = leaf(1);
  const auto slope = compile([&](const Tensor& x) { return grad({sum(x * weight)}, {weight})[0]; });
  EXPECT_TRUE(has_values(slope(weight * 2), {4, 4}));
  EXPECT_TRUE(has_values(slope(full({2}, 2.0)), {2, 2}));
  const auto only = compile([&](const Tensor& x) { return grad({sum(x * x)}, {weight})[0]; });
  EXPECT_TRUE(has_values(only(weight * 2), {8, 8}));
  EXPECT_TRUE(has_values(only(weight), {2, 2}));

  const optim::SGD sgd({weight}, {.lr = 1});
  const auto step = compile([&](const Tensor& x) { sgd.step(backward(sum(x))); });
  step(weight * 3);
  step(weight);
  EXPECT_TRUE(has_values(weight, {-3, -3}));
}

}  // namespace
}  // namespace weft::test::gradient_test
