// A plan sees every write to the tensors that it captured, and keeps none longer than it needs to.

#include "plan/fixture.h"

namespace weft::test::captured_test {
namespace {

/// Each element of the result is the sum of a column of the weight, which the plan packs.
auto column_sums(const Tensor& weight) {
  const auto compiled = compile([weight](const Tensor& x) { return matmul(x, weight); });
  return [compiled] { return compiled(ones({64, 64}))(0, 0).item(); };
}

TEST(Captured, ShowsEachWayOfWriting) {
  const std::vector<std::function<void(const Tensor&)>> ways = {
      [](const Tensor& w) { w.fill_(2); },
      [](const Tensor& w) { std::ranges::fill(w.span<float>(), 2); },
      [](const Tensor& w) { std::fill_n(w.data<float>(), w.numel(), 2); },
      [](const Tensor& w) { std::fill_n(static_cast<float*>(w.data_ptr()), w.numel(), 2); },
      [](const Tensor& w) { std::fill_n(w.view({-1}).data<float>(), w.numel(), 2); },
      [](const Tensor& w) {
        const Accessor<float> elements(w);
        for (int row = 0; row < 64; ++row) elements(row, 0) = 2;
      }};
  for (std::size_t way = 0; way < ways.size(); ++way) {
    const Tensor weight = ones({64, 64});
    const auto first_sum = column_sums(weight);
    EXPECT_EQ(first_sum(), 64);
    ways[way](weight);
    EXPECT_EQ(first_sum(), 128) << way;
  }
}

TEST(Captured, ShowsWritesThroughAPointerThatWasKept) {
  for (const bool is_taken_first : {false, true}) {
    const Tensor weight = ones({64, 64});
    const auto first_sum = column_sums(weight);
    if (!is_taken_first) first_sum();
    auto* elements = weight.data<float>();
    for (const float value : {2.F, 3.F}) {
      std::fill_n(elements, weight.numel(), value);
      EXPECT_EQ(first_sum(), 64 * value);
    }
  }
}

TEST(Captured, StaysPackedAfterItIsRead) {
  const Tensor weight = ones({64, 64});
  EXPECT_EQ(*weight.data<const float>(), 1);
  EXPECT_EQ(weight.to_vector<float>()[0], 1);
  const auto compiled = compile([&](const Tensor& x) { return matmul(x, weight); });
  EXPECT_GE(compiled.plan(ones({64, 64})).constant_bytes(), 64 * 64 * 4);
}

TEST(Captured, IsFreedWhenItsModuleIsConverted) {
  const std::int64_t before = memory::statistics().live_bytes;
  const nn::Linear layer(512, 512);
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const auto compiled =
      compile([&](const Tensor& x) { return layer(x); }, {.inference = true, .axes = {rows}});
  for (const int count : {3, 8, 20}) compiled(ones({count, 512}));
  layer.to(DType::bf16);
  EXPECT_EQ(compiled.cache().statistics().entries, 0);
  EXPECT_LT(memory::statistics().live_bytes - before, 512 * 512 * 3);
  const Tensor x = ones({3, 512}, {DType::bf16});
  EXPECT_TRUE(matches(compiled(x), layer(x).detach(), {.rtol = 1e-2, .atol = 1e-2}));
}

}  // namespace
}  // namespace weft::test::captured_test
