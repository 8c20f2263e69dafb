#include "gpu/process.h"

#include <atomic>
#include <cstdlib>

#include "core/fail.h"
#include "core/os/process.h"
#include "gpu/registry.h"

namespace weft::gpu {
namespace {

constinit std::atomic<const char*> obstacle = nullptr;

/// Some drivers compile on their own threads, with statics that are younger than any exit handler
/// of weft's and so go first. Only a thread's own objects are destroyed before all statics.
struct DrainAtThreadExit {
  ~DrainAtThreadExit() {
    if (drivers_are_usable()) drain_all();
  }
};

}  // namespace

void watch_process() {
  os::on_fork({.in_child = [] { obstacle = "in a child of fork(); call exec() first"; }});
  std::atexit([] {
    if (drivers_are_usable()) drain_all();
    obstacle = "this late in the program's exit";
  });
}

bool drivers_are_usable() { return obstacle.load(std::memory_order_relaxed) == nullptr; }

void enter_driver() {
  if (!drivers_are_usable()) fail(ErrorKind::device, "a GPU cannot be used {}", obstacle.load());
  thread_local const DrainAtThreadExit drain;
}

}  // namespace weft::gpu
