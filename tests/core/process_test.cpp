#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include <weft/autograd.h>
#include <weft/ops.h>
#include <weft/threads.h>

#include "support/expect.h"
#include "support/new_process.h"

namespace weft::process_test {
namespace {

/// Large enough for the thread pool and for the allocator's cache.
bool computes_rightly() { return sum(exp(zeros({1 << 18})) * 2).item() == 1 << 19; }

/// A forked child's threads would reuse the stacks of its parent's, and with them their ids, which
/// ThreadSanitizer holds to be still taken. Threads that need larger stacks get new ones.
void give_new_threads_unused_ids() {
#ifdef __SANITIZE_THREAD__
  pthread_attr_t attributes;
  std::size_t stack_bytes = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &stack_bytes);
  pthread_attr_setstacksize(&attributes, 2 * stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
#endif
}

/// It exists before anything in the library, and so is destroyed after all of that.
struct LastToGo {
  ~LastToGo() {
    if (graph.defined() && (!computes_rightly() || backward(graph).size() != 1)) std::_Exit(1);
  }

  Tensor graph;
} last_to_go;

TEST(Process, ExitsCleanlyWithStaticTensors) {
  if (test::message_from_first_process()) {
    last_to_go.graph = sum(tanh(randn({1 << 18}, {.requires_grad = true})));
  } else {
    EXPECT_EQ(test::rerun_in_new_process(), 0);
  }
}

TEST(Process, RunsOpsInAChildForkedWhileAnotherThreadComputes) {
  ASSERT_TRUE(computes_rightly());
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    const Tensor x = zeros({1 << 18});
    while (!stop) x.add_(1);
  });
  for (int i = 0; i < 10; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // A hang becomes a failure.
      give_new_threads_unused_ids();
      // qemu 7.2 itself aborts when the child of a program with threads starts one.
      if (test::is_emulated()) set_num_threads(1);
      std::_Exit(computes_rightly() ? 0 : 1);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
  stop = true;
  busy.join();
}

}  // namespace
}  // namespace weft::process_test
