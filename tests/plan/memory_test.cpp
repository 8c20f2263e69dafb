#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <new>
#include <thread>

#include "plan/fixture.h"
#include "support/interrupting.h"
#include "support/new_process.h"

namespace weft::test::memory_test {

/// Makes `operator new` fail on this thread: `failures` times, after `successes` times.
struct HeapFault {
  std::int64_t successes = 0;
  std::int64_t failures = 0;
};
constinit thread_local HeapFault heap_fault;

}  // namespace weft::test::memory_test

// These sanitizers have their own operator new, and need the whole address space.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define WEFT_TEST_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define WEFT_TEST_SANITIZED
#endif
#endif

#ifndef WEFT_TEST_SANITIZED
void* operator new(std::size_t size) {
  auto& [successes, failures] = weft::test::memory_test::heap_fault;
  const bool fails = failures > 0 && successes-- <= 0 && failures-- > 0;
  void* block = fails ? nullptr : std::malloc(std::max<std::size_t>(size, 1));
  if (!block) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
#endif

namespace weft::test::memory_test {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

/// While it lives, the budget is `room` more than was live at its start.
class Budget {
 public:
  explicit Budget(std::int64_t room, Device device = {}) : device_(device) {
    memory::set_budget(memory::statistics(device).live_bytes + room, device);
  }
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget() { memory::set_budget(std::nullopt, device_); }

 private:
  Device device_;
};

/// The arena of its plan has 4 KiB for each element of `x`.
Tensor spread_and_add(const Tensor& x) { return sum(x.expand({1024, x.size(0)}).clone(), 0); }

class PlanMemoryOn : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, PlanMemoryOn, each_device());

TEST_P(PlanMemoryOn, ServesManySizesUnderABudget) {
  const auto compiled = compile(spread_and_add);
  const Budget budget(2 * mebibyte, device());
  for (std::int64_t length = 65; length < 85; ++length) {
    ASSERT_EQ(compiled(ones({length}, {.device = device()}))(0).item(), 1024);
  }
  EXPECT_GT(compiled.cache().statistics().evictions, 10);
  EXPECT_GT(compiled.cache().statistics().entries, 2);
}

TEST(PlanMemory, GivesUpTheOldestPlanOfAnyCacheForASmallTensor) {
  const auto first = compile(spread_and_add);
  const auto second = compile(spread_and_add);
  const Tensor x = ones({32});
  for (const auto* function : {&first, &second, &first}) (*function)(x);
  const Budget budget(0);
  EXPECT_EQ(ones({1}).item(), 1);
  EXPECT_EQ(first.cache().statistics().entries, 1);
  EXPECT_EQ(second.cache().statistics().entries, 0);

  EXPECT_TRUE(throws([] { empty({mebibyte}); }, ErrorKind::out_of_memory, {"budget"}));
  EXPECT_EQ(first.cache().statistics().entries, 0);
  EXPECT_EQ(memory::statistics().cached_bytes, 0);
}

TEST(PlanMemory, EvictsFromInsideAPlanOfTheSameCache) {
  const PlanCache cache;
  const auto idle = compile(spread_and_add, {.cache = cache});
  const auto hungry = compile([](const Tensor& x) { return copy_after([] { empty({30000}); }, x); },
                              {.cache = cache});
  idle(ones({64}));
  const Budget budget(1024);
  EXPECT_EQ(hungry(ones({1})).item(), 1);
  EXPECT_EQ(cache.statistics().evictions, 1);
}

TEST(PlanMemory, GivesUpASpareSlotOfABusyPlanAndThenWaitsForTheOther) {
  std::atomic<bool> pauses = true;
  std::latch started(1);
  std::latch may_finish(1);
  const auto pause_once = [&] {
    if (!pauses.exchange(false)) return;
    started.count_down();
    may_finish.wait();
  };
  const auto compiled = compile(
      [&](const Tensor& x) { return copy_after(pause_once, spread_and_add(x)); }, {.slots = 2});
  const Tensor x = ones({256});
  std::jthread busy([&] { EXPECT_EQ(compiled(x)(0).item(), 1024); });
  started.wait();
  compiled(x);
  EXPECT_EQ(compiled.cache().statistics().slots, 2);

  const Budget budget(0);
  const Tensor held = empty({mebibyte / 8});
  EXPECT_EQ(compiled.cache().statistics().slots, 1);
  EXPECT_FALSE(compiled.try_submit(x).has_value());
  may_finish.count_down();
  EXPECT_EQ(compiled(x)(0).item(), 1024);
  busy.join();
  EXPECT_EQ(compiled.cache().statistics().misses, 1);
}

TEST(PlanMemory, ServesManyThreadsThatEvictEachOthersPlans) {
  const std::array functions = {compile(spread_and_add), compile(spread_and_add)};
  const Budget budget(3 * mebibyte);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 60; ++call) {
        EXPECT_EQ(functions[call % 2](ones({65 + (call * 7 + thread) % 20}))(0).item(), 1024);
      }
    });
  }
}

TEST(PlanMemory, TakesAWholeTrainingStepOrNoneUnderAnyBudget) {
  int failures = 0;
  for (std::int64_t room = 0;; room += 4096) {
    // The last parameters' kernels need the most scratch memory, since they are the longest.
    const Tensors parameters = {ones({1}).requires_grad_(), ones({2048}).requires_grad_()};
    const optim::AdamW adam(parameters, {.lr = 0.5, .weight_decay = 0, .amsgrad = true});
    const auto step =
        compile([&] { adam.step(backward(sum(parameters[0]) + sum(parameters[1]))); });
    bool has_stepped = false;
    try {
      const Budget budget(room);
      step();
      has_stepped = true;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::out_of_memory);
      ++failures;
    }
    for (const Tensor& parameter : parameters) {
      ASSERT_NEAR(parameter(0).item(), has_stepped ? 0.5 : 1, 1e-6) << room;
    }
    if (has_stepped) break;
  }
  EXPECT_GT(failures, 0);
}

#ifndef WEFT_TEST_SANITIZED

TEST(PlanMemory, ServesManySizesUnderTheSystemsLimit) {
  if (is_emulated()) GTEST_SKIP() << "qemu does not pass the limit on";
  if (!message_from_first_process()) {
    EXPECT_EQ(rerun_in_new_process(), 0);
    return;
  }
  set_num_threads(1);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + 40 * mebibyte;
  const rlimit limit = {bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);

  const auto compiled = compile(spread_and_add);
  for (std::int64_t length = 1000; length < 1020; ++length) {
    ASSERT_EQ(compiled(ones({length}))(0).item(), 1024);
  }
  // Small tensors come from the heap, and get the plans' memory too.
  std::vector<Tensor> small(6000);
  for (Tensor& tensor : small) tensor = empty({1024});
  EXPECT_EQ(compiled.cache().statistics().misses, 20);
}

/// Runs `work` with a fault of the heap. False if it ended before that.
template <class Work>
bool meets(HeapFault fault, const Work& work, int& errors) {
  bool has_failed = false;
  heap_fault = fault;
  try {
    work();
  } catch (const Error& error) {
    has_failed = true;
    const HeapFault left = std::exchange(heap_fault, {});
    EXPECT_EQ(error.kind(), ErrorKind::out_of_memory) << error.what();
    heap_fault = left;
  } catch (...) {
    heap_fault = {};
    throw;
  }
  errors += has_failed ? 1 : 0;
  return std::exchange(heap_fault, {}).failures < fault.failures;
}

constexpr std::int64_t for_good = std::int64_t{1} << 40;

TEST(PlanMemory, TurnsEachFailureOfTheHeapIntoAnErrorOrTriesAgain) {
  const Tensor weight = full({2}, 2.);
  const Tensor x = full({2}, 3.).requires_grad_();
  const auto function = [&](const Tensor& a) { return sum(a * a * (weight + 1)); };
  backward(compile(function)(x));
  for (const std::int64_t failures : {std::int64_t{1}, for_good}) {
    int faults = 0;
    int errors = 0;
    for (std::int64_t successes = 0;; successes += 1 + successes / 100, ++faults) {
      std::optional<Compiled<Tensor>> compiled;
      const auto work = [&] { backward(compiled.emplace(compile(function))(x)); };
      if (!meets({successes, failures}, work, errors)) break;
      if (!compiled) continue;
      ASSERT_TRUE(has_values(backward((*compiled)(x))[x], {18, 18})) << successes;
      compiled->cache().clear();
      ASSERT_EQ(compiled->cache().statistics().entries, 0) << successes;
      ASSERT_EQ(compiled->cache().statistics().bytes, 0) << successes;
    }
    EXPECT_GT(faults, 100);
    // A single failure is an error only where starting over is not safe.
    EXPECT_TRUE(failures == 1 ? errors < faults / 5 : errors == faults) << errors << " " << faults;
  }
}

TEST(PlanMemory, LetsNoFailureOfTheHeapEscapeFromAnEagerBackwardPass) {
  const Tensor x = full({2}, 3.).requires_grad_();
  const Tensors inputs = {x};
  for (const bool uses_grad : {false, true}) {
    int errors = 0;
    for (std::int64_t successes = 0;; ++successes) {
      const Tensors loss = {sum(x * x * x)};
      const auto work = [&] {
        uses_grad ? void(grad(loss, inputs, {.retain_graph = true}))
                  : void(backward(loss[0], {.retain_graph = true}));
      };
      if (!meets({successes, for_good}, work, errors)) break;
      ASSERT_TRUE(has_values(backward(loss[0])[x], {27, 27}));
    }
    EXPECT_GT(errors, 0);
  }
}

TEST(PlanMemory, RunsNoOpWithEffectsTwice) {
  int runs = 0;
  const auto run_out_once = [&] {
    if (++runs == 1) throw std::bad_alloc();
  };
  const auto compiled = compile([&](const Tensor& x) { return copy_after(run_out_once, x); });
  EXPECT_TRUE(throws([&] { compiled(ones({1})); }, ErrorKind::out_of_memory, {"hooked: "}));
  EXPECT_EQ(runs, 1);

  runs = 0;
  EXPECT_EQ(copy_after(run_out_once, ones({1}), true).item(), 1);
  EXPECT_EQ(compiled.cache().statistics().entries, 0);
}

#endif

}  // namespace
}  // namespace weft::test::memory_test
