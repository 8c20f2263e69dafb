#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace weft {

/// How many threads an op called from this thread may use. It is 1 inside a parallel loop.
int num_threads();

/// Sets the number of threads for the process, from 1 to 1024. The default is `WEFT_NUM_THREADS`,
/// or else the cores that the process may use.
void set_num_threads(int count);

/// While it lives, ops called from this thread use at most `count` threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(int count);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int outer_;
};

namespace detail {

using RangeFunction = void (*)(const void* body, std::int64_t begin, std::int64_t end);
void run_ranges(std::int64_t count, std::int64_t grain, RangeFunction call, const void* body);

}  // namespace detail

/// Calls `body(begin, end)` on ranges that cover [0, count) once, each of at least `grain` items
/// unless it is the only one. Ranges may run at once or in turn, so they must not wait for each
/// other. If some throw, the lowest one's exception reaches the caller.
///
/// Each range runs in the caller's modes, such as `NoGrad` and `Autocast`. While a function is
/// traced, the loop runs on the caller's thread.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t grain, const Body& body) {
  detail::run_ranges(
      count, grain,
      [](const void* erased, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(erased))(begin, end);
      },
      &body);
}

}  // namespace weft

#pragma GCC visibility pop
