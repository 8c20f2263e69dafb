#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include <weft/threads.h>

namespace weft::cpu {

inline constexpr int max_threads = 1024;

/// `num_threads` without the limits that scopes set for one thread.
int process_threads();

void run_fine_ranges(std::int64_t count, std::int64_t grain, detail::RangeFunction call,
                     const void* body);

/// `parallel_for` with many more ranges, so that all threads finish together. It is for bodies that
/// need no setup for each range.
template <class Body>
void parallel_for_finely(std::int64_t count, std::int64_t grain, const Body& body) {
  const auto call = [](const void* erased, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  run_fine_ranges(count, grain, call, &body);
}

/// Runs the numbered tasks of one job at a time, on the caller and on workers.
///
/// Each thread starts on its own share of the tasks, so that consecutive ops find their data in the
/// same core's cache, and then takes from the others' shares, so that a slow or absent worker holds
/// nothing up. Workers spin for a moment between jobs, because ops come in quick succession, and
/// then sleep.
class ThreadPool {
 public:
  using Task = void (*)(void* context, int index) noexcept;

  /// The pool of this process. A child of fork() gets a new one.
  static ThreadPool& instance();

  /// Runs all tasks on up to `threads` threads. If another caller has the pool, this one works
  /// alone instead of waiting.
  void run(int threads, int task_count, Task task, void* context);

 private:
  static constexpr std::size_t cache_line = 64;

  struct alignas(cache_line) Share {
    std::atomic<int> next;
    int end;
  };

  void add_workers(int count);
  [[noreturn]] void serve(int self);
  std::uint64_t await_job(int self, std::uint64_t seen);
  void work(int self);

  // A job's ticket holds a serial number and its thread count. Between jobs the count is 0.
  alignas(cache_line) std::atomic<std::uint64_t> ticket_ = 0;
  Task task_ = nullptr;
  void* context_ = nullptr;
  int threads_ = 0;

  alignas(cache_line) std::atomic<int> working_ = 0;

  alignas(cache_line) std::atomic<bool> taken_ = false;
  int workers_ = 0;
  std::atomic<int> first_sleeper_ = max_threads;
  std::mutex mutex_;
  std::condition_variable wake_;

  std::array<Share, max_threads> shares_;
};

}  // namespace weft::cpu
