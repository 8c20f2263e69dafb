#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <latch>
#include <thread>

#include "plan/fixture.h"
#include "plan/stalled_function.h"
#include "support/interrupting.h"

namespace weft::test::fork_test {
namespace {

/// Gives the child's process id, and 0 in the child.
pid_t start_child() {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(60);           // A hang becomes a failure.
  set_num_threads(1);  // Neither qemu nor ThreadSanitizer lets such a child start threads.
  return 0;
}

bool has_passed(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

bool holds_in_child(const std::function<bool()>& check) noexcept {
  const pid_t child = start_child();
  if (child == 0) std::_Exit(check() ? 0 : 1);
  return has_passed(child);
}

TEST(ForkedChild, CallsAFunctionThatOtherThreadsWereInside) {
  for (const Stage stage : {Stage::tracing, Stage::refreshing_a_constant, Stage::running}) {
    StalledFunction function(stage, 1);
    // Two wait for the first one's plan or slot, and two for room in the cache.
    std::latch waiting(4);
    std::vector<std::jthread> waiters;
    for (const std::int64_t length : {1, 1, 2, 2}) {
      waiters.emplace_back([&, x = ones({length})] {
        int checks = 0;
        // The first check is the call's own, and the second comes from its wait.
        const Cancellable spy([&] {
          if (++checks == 2) waiting.count_down();
          return false;
        });
        EXPECT_TRUE(function.works_for(x));
      });
    }
    waiting.wait();

    EXPECT_TRUE(holds_in_child([&] {
      const bool works = function.works_for(ones({1})) && function.works_for(ones({2}));
      function.compiled().cache().clear();
      const PlanCache::Statistics left = function.compiled().cache().statistics();
      return works && left.entries == 0 && left.slots == 0 && left.bytes == 0;
    }));
    function.resume();
  }
}

TEST(ForkedChild, FinishesTheCallThatItWasForkedIn) {
  for (const bool while_tracing : {true, false}) {
    pid_t child = -1;
    const auto fork_if = [&](bool is_time) {
      if (is_time && child < 0) child = start_child();
    };
    const auto compiled = compile(
        [&](const Tensor& x) {
          fork_if(while_tracing);
          return copy_after([&] { fork_if(!while_tracing); }, x) + 1;
        },
        {.slots = 1});
    const bool is_right = compiled(ones({1})).item() == 2 && compiled(zeros({1})).item() == 1;
    const PlanCache::Statistics used = compiled.cache().statistics();
    if (child == 0) std::_Exit(is_right && used.misses == 1 && used.slots == 1 ? 0 : 1);
    EXPECT_TRUE(is_right);
    EXPECT_TRUE(has_passed(child));
  }
}

TEST(ForkedChild, FindsEveryLockFree) {
  const Tensor weight = ones({32});
  const Elementwise twice = elementwise("twice", [](tile::Value v) { return v * 2; });
  const VaryingAxis rows{.name = "rows", .inputs = {{0, 0}}, .outputs = {{0, 0}}};
  const auto compiled =
      compile([&](const Tensor& x) { return twice(cumsum(x, 1)) * (weight + 1); },
              {.cache = PlanCache({.max_entries = 2}), .slots = 2, .axes = {rows}});
  const auto works_for = [&](std::int64_t count) {
    const Tensor x = ones({count, 32});
    return compiled(x)(count - 1, 31).item() == 128 && twice(x)(0, 0).item() == 2 &&
           compile([&](const Tensor& a) { return a + (weight + 1); })(x)(0, 0).item() == 3 &&
           compiled.cache().statistics().entries <= 2 && memory::statistics().live_bytes > 0;
  };
  const Profiler profiler({.max_events = 0});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& token) {
      for (int call = 0; !token.stop_requested(); ++call) EXPECT_TRUE(works_for(1 + call % 7));
    });
  }
  for (int round = 0; round < 20; ++round) {
    ASSERT_TRUE(holds_in_child([&] { return works_for(1) && works_for(3) && works_for(7); }));
  }
}

}  // namespace
}  // namespace weft::test::fork_test
