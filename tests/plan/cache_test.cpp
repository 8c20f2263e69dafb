#include <atomic>
#include <chrono>
#include <latch>
#include <stdexcept>
#include <thread>

#include "plan/fixture.h"

namespace weft::test::cache_test {
namespace {

Tensor running_total(const Tensor& x) { return cumsum(x * 2, 0) + 1; }

template <class Work>
void on_threads(int count, const Work& work) {
  std::vector<std::jthread> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::jthread(work, i);
}

TEST(PlanCaching, StaysBoundedOverManyLengths) {
  const auto compiled = compile(running_total);
  for (int length = 1; length <= 5000; ++length) {
    ASSERT_EQ(compiled(ones({length}))(length - 1).item(), 2 * length + 1);
  }
  const PlanCache::Statistics used = compiled.cache().statistics();
  EXPECT_EQ(used.entries, 32);
  EXPECT_EQ(used.evictions, 5000 - 32);
}

TEST(PlanCaching, ServesManyThreadsWithinItsBounds) {
  constexpr std::int64_t budget = 3000;
  const PlanCache cache({.max_entries = 4, .max_bytes = budget});
  const auto compiled = compile(running_total, {.cache = cache, .slots = 2});
  on_threads(8, [&](int thread) {
    for (int call = 0; call < 200; ++call) {
      const Tensor x = full({1 + (thread * 3 + call / 2) % 50}, 1. * thread);
      EXPECT_TRUE(matches(compiled(x), running_total(x)));
      const PlanCache::Statistics used = cache.statistics();
      EXPECT_TRUE(used.entries <= 4 && used.slots <= 8 && used.bytes <= budget);
    }
  });
  cache.clear();
  EXPECT_EQ(cache.statistics().bytes, 0);
}

TEST(PlanCaching, WakesEachOfManyCallers) {
  for (const int sizes : {1, 5}) {
    const PlanCache cache({.max_entries = 2});
    const auto compiled = compile(running_total, {.cache = cache, .slots = 2});
    on_threads(64, [&](int thread) {
      const Tensor x = full({4000 + thread % sizes}, 1.);
      const Tensor expected = running_total(x);
      for (int call = 0; call < 30; ++call) EXPECT_TRUE(equal(compiled(x), expected));
    });
    EXPECT_LE(cache.statistics().slots, 4);
  }
}

TEST(PlanCaching, KeepsNoErrorThatPasses) {
  struct Twice : Op {
    std::string_view name() const override { return "twice"; }
    Specs outputs(const Specs& in) const override { return in; }
    Tensors definition(const Tensors& in) const override { return {in[0] * 2}; }
    Tensors backward(const Backward& context) const override {
      if (*is_short_of_memory) throw Error(ErrorKind::out_of_memory, "no room");
      return {context.grads[0] * 2};
    }

    const bool* is_short_of_memory = nullptr;
  };
  bool is_short_of_memory = true;
  Twice op;
  op.is_short_of_memory = &is_short_of_memory;
  const auto compiled = compile([&](const Tensor& x) { return sum(apply(op, {x})[0]); });
  const Tensor x = ones({2}).requires_grad_();
  EXPECT_TRUE(throws([&] { compiled(x); }, ErrorKind::out_of_memory, {"no room"}));
  is_short_of_memory = false;
  EXPECT_TRUE(has_values(backward(compiled(x))[x], {2, 2}));
}

TEST(PlanCaching, DropsThePlanThatWasUsedLongestAgo) {
  const auto compiled = compile(running_total, {.cache = PlanCache({.max_entries = 2})});
  for (const int length : {1, 2, 1, 3, 1}) compiled(ones({length}));
  EXPECT_EQ(compiled.cache().statistics().misses, 3);
}

TEST(PlanCaching, PreparesAKeyOnceAndServesOthersMeanwhile) {
  std::atomic<int> slow_traces = 0;
  std::latch started(1);
  std::latch may_finish(1);
  const auto compiled = compile([&](const Tensor& x) {
    if (x.numel() == 2 && slow_traces++ == 0) {
      started.count_down();
      may_finish.wait();
    }
    return x + 1;
  });
  on_threads(4, [&](int thread) {
    if (thread > 0) return static_cast<void>(compiled(ones({2})));
    started.wait();
    EXPECT_TRUE(has_values(compiled(ones({1})), {2}));
    EXPECT_FALSE(compiled.try_submit(ones({2})).has_value());
    may_finish.count_down();
  });
  EXPECT_EQ(slow_traces, 1);
}

TEST(PlanCaching, DeclinesWhenEverySlotIsTaken) {
  struct Pause : Op {
    explicit Pause(std::array<std::latch, 2>& latches) : gates(&latches) {}
    std::string_view name() const override { return "pause"; }
    Specs outputs(const Specs& /*in*/) const override { return {}; }
    bool cpu(const Tensors& /*in*/, const Tensors& /*out*/) const override {
      (*gates)[0].count_down();
      (*gates)[1].wait();
      return true;
    }
    std::array<std::latch, 2>* gates;
  };
  std::array<std::latch, 2> gates = {std::latch(1), std::latch(1)};
  const auto compiled = compile([&] { apply(Pause(gates), {}); }, {.slots = 1});
  const std::jthread first([&] { EXPECT_TRUE(compiled.submit().completion.is_done()); });
  gates[0].wait();
  EXPECT_FALSE(compiled.try_submit().has_value());
  compiled.cache().clear();
  EXPECT_EQ(compiled.cache().statistics().entries, 1);
  gates[1].count_down();
}

/// Ends once the next call has begun, so that two threads never leave its plan idle. If no call
/// can begin, it gives up.
struct Relay : Op {
  explicit Relay(std::atomic<int>& count) : begun(&count) {}
  std::string_view name() const override { return "relay"; }
  Specs outputs(const Specs& /*in*/) const override { return {}; }
  bool cpu(const Tensors& /*in*/, const Tensors& /*out*/) const override {
    const int own = ++*begun;
    for (int look = 0; look < 200 && *begun == own; ++look) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return true;
  }
  std::atomic<int>* begun;
};

TEST(PlanCaching, MakesRoomBesideAPlanThatIsNeverIdle) {
  std::atomic<int> begun = 0;
  const auto relay = [&](const Tensor& x) {
    apply(Relay(begun), {});
    return running_total(x);
  };
  const auto bytes_for = [&](std::int64_t length) {
    const auto alone = compile(running_total);
    alone(ones({length}));
    return alone.cache().statistics().bytes;
  };
  ASSERT_GT(bytes_for(4096), 2 * bytes_for(64));
  ASSERT_GT(bytes_for(64), 0);
  for (const PlanCacheOptions& limits :
       {PlanCacheOptions{.max_entries = 1}, PlanCacheOptions{.max_bytes = bytes_for(4096)}}) {
    constexpr int endless = 20000;
    begun = 0;
    std::atomic<bool> is_served = false;
    const PlanCache cache(limits);
    const auto busy = compile(relay, {.cache = cache, .slots = 2});
    on_threads(3, [&](int thread) {
      while (thread > 0 && !is_served && begun < endless) busy(ones({64}));
      if (thread > 0) return;
      while (begun < 4) std::this_thread::yield();
      EXPECT_EQ(compile(running_total, {.cache = cache})(ones({4096}))(4095).item(), 8193);
      is_served = true;
    });
    EXPECT_LT(begun, endless);
  }
}

TEST(PlanCaching, KeepsNothingOfAFailedPreparation) {
  int traces = 0;
  const auto compiled = compile([&](const Tensor& x) {
    if (traces++ == 0) throw std::runtime_error("not yet");
    return x + 1;
  });
  EXPECT_THROW(compiled(ones({1})), std::runtime_error);
  EXPECT_EQ(compiled.cache().statistics().entries, 0);
  EXPECT_TRUE(has_values(compiled(ones({1})), {2}));

  const auto tight = compile(running_total, {.cache = PlanCache({.max_bytes = 100})});
  EXPECT_TRUE(throws([&] { tight(ones({100})); }, ErrorKind::out_of_memory, {"max_bytes = 100"}));
  EXPECT_EQ(tight.cache().statistics().entries, 0);
}

TEST(PlanCaching, HoldsOnePackedCopyForTenShapes) {
  const nn::Linear layer(256, 256);
  const auto compiled = compile([&](const Tensor& x) { return layer(x); }, {.inference = true});
  const std::int64_t before = memory::statistics().live_bytes;
  const std::int64_t packed = compiled.prepare({Spec(DType::f32, {8, 256})}).constant_bytes();
  for (int rows = 9; rows < 18; ++rows) compiled.prepare({Spec(DType::f32, {rows, 256})});
  EXPECT_GE(packed, 256 * 256 * 4);
  EXPECT_EQ(compiled.cache().statistics().entries, 10);
  EXPECT_EQ(compiled.cache().statistics().bytes, packed);
  EXPECT_LT(memory::statistics().live_bytes - before, 2 * packed);
}

TEST(PlanCaching, AllocatesOnlyTheOutputsOfALaterCall) {
  const auto compiled = compile([](const Tensor& x) { return softmax(matmul(x, exp(x)), 1); });
  const Tensor x = randn({8, 8});
  compiled(x);
  const std::int64_t before = memory::statistics().allocations;
  compiled(x);
  EXPECT_EQ(memory::statistics().allocations - before, 1);
}

TEST(SharedScratch, ServesPlansOfManySizesOnManyThreads) {
  const PlanCache cache({.shares_scratch = true});
  const auto function = [](const Tensor& x) { return matmul(softmax(matmul(x, x.t()), 0), x); };
  const auto compiled = compile(function, {.cache = cache});
  std::vector<std::jthread> threads;
  for (const int first : {0, 1, 2}) {
    threads.emplace_back([&, first] {
      for (int i = first; i < first + 20; ++i) {
        const Tensor x = sin(arange(8 * (10 + i % 5 * 40)).to(DType::f32) + i).view({-1, 8});
        EXPECT_TRUE(matches(compiled(x), function(x), rounding));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(cache.statistics().entries, 5);
}

TEST(Untraced, OpsRunAtOnceAndTheirResultsAreCaptured) {
  const auto scaled = compile([](const Tensor& x) {
    const Tensor steps = [&] {
      const Untraced untraced;
      return arange(sum(ones(x.shape())).item<double>()).to(DType::f32);
    }();
    return x * steps;
  });
  EXPECT_TRUE(has_values(scaled(ones({3})), {0, 1, 2}));
  EXPECT_TRUE(has_values(scaled(full({3}, 2.0)), {0, 2, 4}));
  EXPECT_TRUE(has_values(scaled(ones({2})), {0, 1}));
}

}  // namespace
}  // namespace weft::test::cache_test
