#include "cpu/threads/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>

#include "core/os/process.h"

namespace weft::cpu {
namespace {

constexpr std::uint64_t serial_step = std::uint64_t{2} * max_threads;
constexpr auto spin_time = std::chrono::milliseconds(1);

int threads_of(std::uint64_t ticket) { return static_cast<int>(ticket % serial_step); }

/// Spins for a few microseconds, then lets other threads run, which matters when there are more
/// threads than cores. Returns whether `done` came true.
template <class Condition>
bool spin_once(const Condition& done) {
  for (int i = 0; i < 256; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  std::this_thread::yield();
  return false;
}

// Pools are never destroyed: their workers are detached, and end with the process.
std::atomic<ThreadPool*> current_pool = nullptr;

// This is registered at startup and not with the first pool, since a handler that is added while
// another thread forks would not run in that child.
[[maybe_unused]] const bool pool_follows_forks = [] {
  os::on_fork({.in_child = [] { current_pool = nullptr; }});
  return true;
}();

}  // namespace

ThreadPool& ThreadPool::instance() {
  ThreadPool* pool = current_pool.load(std::memory_order_acquire);
  if (pool) return *pool;
  auto made = std::make_unique<ThreadPool>();
  if (!current_pool.compare_exchange_strong(pool, made.get())) return *pool;
  return *made.release();
}

void ThreadPool::run(int threads, int task_count, Task task, void* context) {
  if (taken_.exchange(true, std::memory_order_acquire)) {
    for (int index = 0; index < task_count; ++index) task(context, index);
    return;
  }
  add_workers(threads - 1);
  task_ = task;
  context_ = context;
  threads_ = threads;
  for (int thread = 0; thread < threads; ++thread) {
    shares_[thread].next.store(task_count * thread / threads, std::memory_order_relaxed);
    shares_[thread].end = task_count * (thread + 1) / threads;
  }
  const std::uint64_t serial = ticket_.load(std::memory_order_relaxed) + serial_step;
  ticket_ = serial + threads;
  if (first_sleeper_ < threads) {
    const std::lock_guard lock(mutex_);
    first_sleeper_ = max_threads;
    wake_.notify_all();
  }

  work(0);

  // Closing the ticket turns latecomers away, so only those at work are waited for.
  ticket_ = serial;
  while (!spin_once([&] { return working_ == 0; })) {
  }
  taken_.store(false, std::memory_order_release);
}

void ThreadPool::add_workers(int count) {
  for (; workers_ < count; ++workers_) {
    try {
      std::thread([this, self = workers_ + 1] { serve(self); }).detach();
    } catch (const std::exception&) {
      return;  // The system has no more threads to give. The others take this one's share.
    }
  }
}

void ThreadPool::serve(int self) {
  for (std::uint64_t ticket = 0;;) {
    ticket = await_job(self, ticket);
    ++working_;
    if (ticket_ == ticket) work(self);
    --working_;
  }
}

std::uint64_t ThreadPool::await_job(int self, std::uint64_t seen) {
  std::uint64_t ticket = 0;
  const auto is_wanted = [&] {
    ticket = ticket_;
    return ticket != seen && self < threads_of(ticket);
  };
  for (;;) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      if (spin_once(is_wanted)) return ticket;
    } while (std::chrono::steady_clock::now() < deadline);

    std::unique_lock lock(mutex_);
    first_sleeper_ = std::min(first_sleeper_.load(), self);
    if (is_wanted()) return ticket;
    wake_.wait(lock);
  }
}

void ThreadPool::work(int self) {
  for (int turn = 0; turn < threads_; ++turn) {
    Share& share = shares_[(self + turn) % threads_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) task_(context_, index);
    }
  }
}

}  // namespace weft::cpu
