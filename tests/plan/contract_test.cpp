// A plan knows an op only by its typed members, so a user's op gets what it declares and no more.

#include <atomic>

#include "plan/fixture.h"

namespace weft::test::contract_test {
namespace {

/// `x * factor`, in a flat loop. It counts its runs.
struct Scale : Op {
  Scale(float by, Traits declared, std::atomic<int>* counter = nullptr)
      : factor(by), own_traits(declared), runs(counter) {
    own_traits.contiguous = Positions::all();
  }

  std::string_view name() const override { return "mul"; }
  OpParameters parameters() const override { return {{"factor", factor}}; }
  Traits traits() const override { return own_traits; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    if (runs) ++*runs;
    const auto* x = in[0].data<const float>();
    auto* y = out[0].data<float>();
    for (std::int64_t i = 0; i < out[0].numel(); ++i) y[i] = x[i] * factor;
    return true;
  }

  float factor;
  Traits own_traits;
  std::atomic<int>* runs;
};

constexpr Traits pure = {.pure = true};

class AnyName : public OnDevice {};

TEST_P(AnyName, IsOnlyALabel) {
  const Tensor weight = noise({32, 32});
  const Tensor x = noise({32, 32});
  for (const char* name : {"linear", "matmul", "conv2d", "convolution", "batch_norm", "sum", "mean",
                           "amax", "max_pool2d", "resample", "copy", "relu", "clamp", "transfer"}) {
    const auto op = elementwise(name, [](auto a, auto b) { return a * b + 1; });
    const auto function = [&](const Tensor& a) { return relu(op(a, weight)) + op(weight, a); };
    EXPECT_TRUE(matches(compile(function)(x), relu(x * weight + 1) + (weight * x + 1), rounding))
        << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, AnyName, each_device());

TEST(Contract, KeepsApartFunctionsThatShareAName) {
  const auto first = elementwise("add", [](auto a, auto b) { return a - b; });
  const auto second = elementwise("add", [](auto a, auto b) { return a * b; });
  const auto function = [&](const Tensor& a, const Tensor& b) {
    return stack({first(a, b), second(a, b), a + b, apply(Scale(2, pure), {a})[0]});
  };
  EXPECT_TRUE(has_values(compile(function)(tensor({5.F}), tensor({3.F})), {2, 15, 8, 10}));
}

TEST(Contract, DescribesOutputsFromInputsThatWereMadeContiguous) {
  const Tensor x = arange(6).to(DType::f32).view({2, 3}).transpose(0, 1);
  const auto doubled = [](const Tensor& a) { return apply(Scale(2, {}), {a})[0]; };
  EXPECT_TRUE(has_values(doubled(x), {0, 6, 2, 8, 4, 10}));
  EXPECT_TRUE(has_values(compile(doubled)(x), {0, 6, 2, 8, 4, 10}));
}

TEST(Contract, MergesDropsAndFoldsOnlyPureOps) {
  const Tensor weight = ones({4});
  for (const bool is_pure : {false, true}) {
    std::atomic<int> runs = 0;
    const auto scale = [&](const Tensor& x, float factor) {
      return apply(Scale(factor, {.pure = is_pure}, &runs), {x})[0];
    };
    const auto compiled = compile([&](const Tensor& x) {
      scale(x, 7);
      return scale(x, 2) + scale(x, 2) + scale(x, 3) + scale(weight, 5);
    });
    compiled(ones({4}));
    runs = 0;
    EXPECT_TRUE(has_values(compiled(ones({4})), {12, 12, 12, 12}));
    EXPECT_EQ(runs, is_pure ? 2 : 5);
  }
}

TEST(Contract, FusesAnOpThatGivesItsFormula) {
  struct WithFormula : Scale {
    using Scale::Scale;
    std::optional<Formula> formula(const Specs& in) const override {
      return Formula(in, [&](const tile::Values& x) { return x[0] * factor; });
    }
  };
  const auto compiled =
      compile([](const Tensor& x) { return apply(WithFormula(3, pure), {x + 1})[0] - x; });
  EXPECT_TRUE(has_values(compiled(tensor({1.F, 2.F})), {5, 7}));
  EXPECT_EQ(compiled.plan(tensor({1.F, 2.F})).kernel_count(), 1);
}

TEST(Contract, PacksAheadAndAgainAfterAWrite) {
  struct AddDoubled : Op {
    explicit AddDoubled(std::atomic<int>* counter) : packings(counter) {}
    std::string_view name() const override { return "add_doubled"; }
    Traits traits() const override { return pure; }
    Specs outputs(const Specs& in) const override { return {in[0].contiguous()}; }
    bool portable(const Tensors& in, const Tensors& out) const override {
      out[0].copy_(in[0] + 2 * in[1]);
      return true;
    }
    Tensors prepacked(const Tensors& in, Positions constant) const override {
      if (!constant.contains(1)) return {};
      return {in[0] + apply(Scale(2, pure, packings), {in[1]})[0]};
    }
    std::atomic<int>* packings;
  };
  std::atomic<int> packings = 0;
  const Tensor weight = ones({2});
  const auto compiled =
      compile([&](const Tensor& x) { return apply(AddDoubled(&packings), {x, weight})[0]; });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(has_values(compiled(ones({2})), {3, 3}));
  EXPECT_EQ(packings, 1);
  weight.fill_(5);
  EXPECT_TRUE(has_values(compiled(ones({2})), {11, 11}));
  EXPECT_EQ(packings, 2);
}

TEST(Contract, RefusesAPackedFormWithOtherOutputs) {
  struct Mistaken : Scale {
    using Scale::Scale;
    Tensors prepacked(const Tensors& in, Positions /*constant*/) const override {
      return {sum(in[0])};
    }
  };
  const Tensor weight = ones({2});
  const auto compiled =
      compile([&](const Tensor& x) { return apply(Mistaken(2, pure), {x, weight})[0]; });
  EXPECT_THROW(compiled(ones({2})), Error);
}

/// Applies its epilogue to the first `covered` elements.
struct ScaleWithEpilogue : Scale {
  explicit ScaleWithEpilogue(std::int64_t count)
      : Scale(2, {.pure = true, .cpu_epilogue = true}), covered(count) {}
  bool cpu_with_epilogue(const Tensors& in, const Tensors& out,
                         const Epilogue& epilogue) const override {
    cpu(in, out);
    epilogue.apply(0, covered / 2);
    epilogue.apply(covered / 2, covered - covered / 2);
    return true;
  }
  std::int64_t covered;
};

auto with_epilogue_over(std::int64_t count) {
  return compile([count](const Tensor& x, const Tensor& bias) {
    return relu(apply(ScaleWithEpilogue(count), {x})[0] + bias);
  });
}

TEST(Contract, RunsAnEpilogueWhetherOrNotTheOpDoes) {
  const Tensor x = randn({5, 7});
  const Tensor bias = randn({7});
  for (const std::int64_t covered : {35, 0}) {
    const auto compiled = with_epilogue_over(covered);
    EXPECT_TRUE(matches(compiled(x, bias), relu(x * 2 + bias), rounding));
    EXPECT_EQ(compiled.plan(x, bias).kernel_count(), 1);
  }
}

TEST(Contract, RefusesAnEpilogueOverTooFewOrTooManyElements) {
  const Tensors in = {randn({5, 7}), randn({7})};
  EXPECT_TRUE(throws([&] { with_epilogue_over(20)(in); }, ErrorKind::argument, {"20", "35"}));
  EXPECT_TRUE(throws([&] { with_epilogue_over(40)(in); }, ErrorKind::index, {"35"}));
}

}  // namespace
}  // namespace weft::test::contract_test
