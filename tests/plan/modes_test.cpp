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
  const Tensor weight = full({1, 1}, 257.).requires_grad_();  // bf16 rounds it to 256.
  const auto expect_product = [&](bool is_tracked, double value) {
    on_workers([&](std::int64_t) {
      const Tensor product = matmul(weight, weight);
      EXPECT_EQ(product.requires_grad(), is_tracked);
      EXPECT_EQ(product.item(), value);
    });
  };
  {
    const NoGrad no_grad;
    const Autocast autocast(DType::bf16);
    expect_product(false, 256 * 256);
  }
  expect_product(true, 257 * 257);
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

/// A pure op whose forward is any function.
struct Calling : Op {
  explicit Calling(std::function<Tensor(const Tensor&)> body) : forward(std::move(body)) {}

  std::string_view name() const override { return "calling"; }
  Traits traits() const override { return {.pure = true}; }
  Specs outputs(const Specs& in) const override { return in; }
  bool cpu(const Tensors& in, const Tensors& out) const override {
    out[0].copy_(forward(in[0]));
    return true;
  }

  std::function<Tensor(const Tensor&)> forward;
};

TEST(Nesting, NeverWaitsForTheEntryThatItsOwnThreadHolds) {
  const PlanCache cache({.max_entries = 1});
  const auto inner = compile([](const Tensor& x) { return x * 2; }, {.cache = cache});
  const Calling prepare_and_call([&](const Tensor& x) {
    inner.prepare({x.spec()});
    return inner(x);
  });
  const Tensor constant = ones({2});
  const auto function = [&](const Tensor& x) {
    inner.prepare({x.spec()});
    return apply(prepare_and_call, {x})[0] + apply(prepare_and_call, {constant})[0];
  };
  EXPECT_TRUE(has_values(compile(function, {.cache = cache})(tensor({1.F, 2.F})), {4, 6}));
}

TEST(Slots, AreAsManyUnderAThreadLimit) {
  std::function<void()> while_running = [] {};
  const Calling hook([&](const Tensor& x) {
    std::exchange(while_running, [] {})();
    return x;
  });
  const auto compiled = compile([&](const Tensor& x) { return apply(hook, {x})[0]; });
  bool has_second_slot = false;
  while_running = [&] {
    std::thread([&] {
      const ThreadLimit limit(1);
      has_second_slot = compiled.try_submit(ones({2})).has_value();
    }).join();
  };
  compiled(ones({2}));
  EXPECT_EQ(has_second_slot, num_threads() > 1);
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
