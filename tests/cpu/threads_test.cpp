#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include <weft/ops.h>
#include <weft/threads.h>

#include "core/fail.h"
#include "support/expect.h"

namespace weft::threads_test {
namespace {

using test::throws;

class Threads : public testing::Test {
 protected:
  void SetUp() override { set_num_threads(5); }
  void TearDown() override { set_num_threads(usual_); }

 private:
  int usual_ = num_threads();
};

TEST_F(Threads, CoverEachItemOnceInRangesOfAtLeastTheGrain) {
  for (const std::int64_t count : {0, 1, 2, 7, 20, 21, 1000}) {
    for (const std::int64_t grain : {0, 1, 3, 64}) {
      std::vector<int> visits(count);
      parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
        EXPECT_GE(end - begin, std::min(count, grain));
        for (; begin < end; ++begin) ++visits[begin];
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST_F(Threads, AllTakePartEvenAfterSleeping) {
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    // No range ends until five have begun, which takes five threads.
    std::atomic<int> arrived = 0;
    parallel_for(5, 1, [&](std::int64_t, std::int64_t) {
      for (++arrived; arrived < 5;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 5);
  }
}

TEST_F(Threads, StayWithinALimitAndDoNotNest) {
  const ThreadLimit limit(2);
  EXPECT_EQ(num_threads(), 2);
  std::mutex mutex;
  std::set<std::thread::id> seen;
  parallel_for(1000, 1, [&](std::int64_t, std::int64_t) {
    EXPECT_EQ(num_threads(), 1);
    const std::lock_guard lock(mutex);
    seen.insert(std::this_thread::get_id());
  });
  EXPECT_LE(seen.size(), 2U);
  std::thread([] { EXPECT_EQ(num_threads(), 5); }).join();
}

TEST_F(Threads, ReportTheFirstErrorInTheCallersName) {
  const OpScope scope("outer");
  const auto run = [] {
    parallel_for(20, 1, [](std::int64_t begin, std::int64_t) {
      if (begin >= 7) fail(ErrorKind::index, "item {}", begin);
    });
  };
  EXPECT_TRUE(throws(run, ErrorKind::index, {"outer: item 7"}));
}

TEST_F(Threads, ServeConcurrentCallers) {
  const Tensor shared = arange(100000, {.dtype = DType::f64});
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&, caller] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(sum(shared * caller).item(), 4999950000.0 * caller);
    });
  }
}

TEST_F(Threads, DoNotChangeTheBitsOfSums) {
  const Tensor x = randn({700, 300});
  for (const Ints& dims : {Ints{}, Ints{0}, Ints{1}}) {
    const Tensor together = sum(x, dims);
    const ThreadLimit alone(1);
    EXPECT_TRUE(test::matches(sum(x, dims), together));
  }
}

TEST_F(Threads, RefuseImpossibleCounts) {
  EXPECT_TRUE(
      throws([] { set_num_threads(0); }, ErrorKind::argument, {"set_num_threads", "got 0"}));
  EXPECT_TRUE(throws([] { const ThreadLimit limit(-1); }, ErrorKind::argument, {"ThreadLimit"}));
}

}  // namespace
}  // namespace weft::threads_test
