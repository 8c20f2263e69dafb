// `NoFork` is the read side of a readers-writer lock, and fork() takes the write side. Readers are
// counted on several cache lines, so that threads with unrelated mutexes do not slow each other.

#include "core/fork.h"

#include <array>

#include <weft/cancellation.h>

#include "core/os/process.h"
#include "core/polling.h"

namespace weft {
namespace {

struct alignas(64) ReaderCount {
  std::atomic<int> threads = 0;
};

struct Reader {
  ReaderCount* count = nullptr;
  int depth = 0;
};

constinit std::array<ReaderCount, 64> reader_counts;
constinit std::atomic<std::size_t> readers_so_far = 0;
constinit thread_local Reader this_reader;

constinit std::mutex fork_gate;  // Locked for as long as `is_forking`. Readers sleep on it.
constinit std::atomic<bool> is_forking = false;
/// 1 in the first process, and one more in a child than in its parent.
constinit std::atomic<std::uint32_t> process_generation = 1;

void open_fork_gate() {
  is_forking = false;
  fork_gate.unlock();
}

bool has_no_readers() {
  return std::ranges::all_of(reader_counts,
                             [](const ReaderCount& count) { return count.threads == 0; });
}

void before_fork() {
  // Other fork handlers may lock a `Mutex`, so this thread passes the gate, and is not counted.
  if (this_reader.depth++ > 0) --this_reader.count->threads;
  // A reader may need another kind of lock, such as a GPU's, from a thread that sleeps at the gate.
  // So the gate opens again for a while if the readers do not leave.
  for (std::chrono::milliseconds patience(10);; patience *= 2) {
    fork_gate.lock();
    is_forking = true;
    if (poll_until(has_no_readers, patience)) return;
    open_fork_gate();
    std::this_thread::sleep_for(patience / 4);
  }
}

void after_fork() {
  if (--this_reader.depth > 0) ++this_reader.count->threads;
  open_fork_gate();
}

void after_fork_in_child() {
  // A thread that was being turned away at the gate is still counted.
  for (ReaderCount& count : reader_counts) count.threads = 0;
  ++process_generation;
  after_fork();
}

[[maybe_unused]] const bool holds_back_forks = [] {
  os::on_fork({.before = before_fork, .in_parent = after_fork, .in_child = after_fork_in_child});
  return true;
}();

}  // namespace

bool NoFork::is_active() { return this_reader.depth > 0; }

void NoFork::enter() {
  Reader& reader = this_reader;
  if (reader.depth++ > 0) return;
  if (!reader.count) reader.count = &reader_counts[readers_so_far++ % reader_counts.size()];
  while (true) {
    ++reader.count->threads;
    if (!is_forking) return;
    --reader.count->threads;
    const std::lock_guard until_forked(fork_gate);
  }
}

void NoFork::leave() {
  Reader& reader = this_reader;
  if (--reader.depth == 0) --reader.count->threads;
}

void LongMutex::lock() {
  poll_until([this] {
    const std::uint32_t generation = process_generation;
    if (holder_.exchange(generation) != generation) return true;
    throw_if_cancelled();
    return false;
  });
}

}  // namespace weft
