// Without a fill, a varying axis never changes a result.

#include "plan/fixture.h"

namespace weft::test::varying_test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

/// Holds the compiled function against the eager one for 5 to 8 rows, and counts its plans.
std::int64_t plans_for(const Function& function, const Shape& row = {16}) {
  const NoGrad no_grad;
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const auto compiled = compile(function, {.inference = true, .axes = {rows}});
  for (const std::int64_t count : {5, 6, 7, 8}) {
    Shape shape = {count};
    shape.append(row);
    const Tensor x = randn(shape) + 1;
    EXPECT_TRUE(matches(compiled(x), function(x), rounding)) << count;
  }
  return compiled.cache().statistics().entries;
}

TEST(VaryingWithoutFill, PlansEachSizeWherePositionsInteract) {
  const std::vector<Function> functions = {
      [](const Tensor& x) { return x - mean(x, 0); },
      [](const Tensor& x) { return softmax(x, 0); },
      [](const Tensor& x) { return flip(x, {0}); },
      [](const Tensor& x) { return x / x.size(0); },
      [](const Tensor& x) { return x + x.select(0, -1); },
      [](const Tensor& x) { return matmul(exp(matmul(x, x.transpose(0, 1)) / 64), x); },
      [](const Tensor& x) { return batch_norm(x, {.training = true}); },
      [](const Tensor& x) { return x.transpose(0, 1).reshape(x.shape()); }};
  for (std::size_t i = 0; i < functions.size(); ++i) EXPECT_EQ(plans_for(functions[i]), 4) << i;
}

TEST(VaryingWithoutFill, PadsWherePositionsAreIndependent) {
  const nn::Sequential dense{nn::Linear(16, 32), nn::LayerNorm(32), nn::GELU(), nn::Linear(32, 4)};
  EXPECT_EQ(plans_for([&](const Tensor& x) { return softmax(dense(x), 1); }), 1);
  EXPECT_EQ(plans_for([](const Tensor& x) { return x - mean(x, 1, {.keepdim = true}); }), 1);

  const nn::Sequential convolutional{nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(),
                                     nn::MaxPool2d(2),    nn::Flatten(),      nn::Linear(36, 3)};
  convolutional.eval();
  EXPECT_EQ(plans_for([&](const Tensor& x) { return convolutional(x); }, {2, 8, 8}), 1);

  const nn::MultiheadAttention attention(16, 2, {.batch_first = true});
  EXPECT_EQ(plans_for([&](const Tensor& x) { return x + attention(x); }, {3, 16}), 1);
}

TEST(VaryingWithoutFill, PlansEachLengthOfASequenceUnderAttention) {
  const nn::MultiheadAttention attention(16, 2, {.batch_first = false});
  EXPECT_EQ(plans_for([&](const Tensor& x) { return x + attention(x); }, {3, 16}), 4);
}

TEST(VaryingWithoutFill, GivesAContiguousResultAlongAnInnerAxis) {
  const VaryingAxis length{.name = "length", .inputs = {{0, 1}}, .outputs = {{0, 1}}};
  const auto compiled = compile([](const Tensor& x) { return relu(x); }, {.axes = {length}});
  for (const std::int64_t size : {5, 6}) {
    const Tensor x = randn({2, size, 4});
    EXPECT_TRUE(matches(compiled(x).view({-1}), relu(x).view({-1})));
  }
  EXPECT_EQ(compiled.cache().statistics().entries, 1);
}

TEST(VaryingWithoutFill, FollowsAFormulaThatAddsAnAxis) {
  struct Thrice : Op {
    std::string_view name() const override { return "thrice"; }
    Traits traits() const override { return {.pure = true}; }
    Specs outputs(const Specs& in) const override {
      return {Spec(in[0].dtype, {3, in[0].size(0)})};
    }
    Tensors definition(const Tensors& in) const override { return {in[0].expand({3, -1})}; }
    std::optional<Formula> formula(const Specs& in) const override {
      return Formula(in, [](const tile::Values& x) { return x[0]; });
    }
  };
  const auto function = [](const Tensor& x) { return apply(Thrice(), {x})[0].transpose(0, 1) + 1; };
  EXPECT_EQ(plans_for(function, {}), 1);
}

TEST(VaryingWithoutFill, RaisesNoErrorForThePadding) {
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const Tensor table = tensor({10.F, 20.F, 30.F});
  const auto lookup = compile([&](const Tensor& ids) { return index_select(table, 0, ids - 100); },
                              {.axes = {rows}});
  EXPECT_TRUE(has_values(lookup(arange(3) + 100), {10, 20, 30}));
}

TEST(VaryingWithFill, PadsAsTheCallerSays) {
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0, 1}}};
  const auto total = compile([](const Tensor& x) { return sum(x); }, {.axes = {rows}});
  EXPECT_TRUE(has_values(total(zeros({5})), {3}));
}

}  // namespace
}  // namespace weft::test::varying_test
