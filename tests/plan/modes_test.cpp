// The ranges of a parallel_for run in their caller's modes, and a call without a plan is counted.

#include <chrono>
#include <thread>

#include "plan/fixture.h"

namespace weft::test::modes_test {
namespace {

/// Runs `body` for 0 to 15, slowly enough for the workers to take some.
void on_workers(const std::function<void(std::int64_t)>& body) {
  parallel_for(16, 1, [&](std::int64_t begin, std::int64_t end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    for (std::int64_t i = begin; i < end; ++i) body(i);
  });
}

TEST(Workers, InheritNoGradAndAutocastForOneLoop) {
  const Tensor weight = ones({2, 2}).requires_grad_();
  const auto expect_product = [&](bool is_tracked, DType dtype) {
    on_workers([&](std::int64_t) {
      const Tensor product = matmul(weight, weight);
      EXPECT_EQ(product.requires_grad(), is_tracked);
      EXPECT_EQ(product.dtype(), dtype);
    });
  };
  {
    const NoGrad no_grad;
    const Autocast autocast(DType::bf16);
    expect_product(false, DType::bf16);
  }
  expect_product(true, DType::f32);
}

TEST(Workers, StayInsideATrace) {
  const Tensor totals = zeros({16});
  const auto compiled = compile([&](const Tensor& x) {
    on_workers([&](std::int64_t i) { totals.select(0, i).add_(1); });
    return x + totals;
  });
  for (int call = 1; call <= 3; ++call) {
    EXPECT_TRUE(matches(compiled(zeros({16})), full({16}, 1. * call)));
  }
}

TEST(Fallbacks, AreCountedWithTheirReason) {
  const Tensor state = ones({4});
  const auto compiled = compile([&](const Tensor& x) {
    state.add_(1);
    return x * 2;
  });
  compiled(ones({4}));
  EXPECT_EQ(compiled.cache().statistics().fallbacks, 0);

  EXPECT_TRUE(has_values(compiled(state), {6, 6, 6, 6}));
  compiled(state);
  const PlanCache::Statistics used = compiled.cache().statistics();
  EXPECT_EQ(used.fallbacks, 2);
  ASSERT_EQ(used.fallback_reasons.size(), 1);
  EXPECT_NE(used.fallback_reasons.begin()->first.find("captured"), std::string::npos);
  EXPECT_EQ(used.fallback_reasons.begin()->second, 2);
}

}  // namespace
}  // namespace weft::test::modes_test
