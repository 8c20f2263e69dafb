#pragma once

#include <weft/threads.h>

namespace weft::test {

/// Sets the number of threads while it lives, also to more than there are cores.
class ThreadCount {
 public:
  explicit ThreadCount(int count) : outer_(num_threads()) { set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { set_num_threads(outer_); }

 private:
  int outer_;
};

}  // namespace weft::test
