// Locks and statics that a child of fork() can use. The child has only the thread that forked, so
// it would wait forever for a `std::mutex`, or for a function's static, that another thread held.

#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <type_traits>

namespace weft {

/// While it lives, fork() on other threads waits. So it is for short work, and never for users'
/// code: that may need Python's GIL, which the forking thread holds.
class NoFork {
 public:
  NoFork() { enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { leave(); }

  /// Whether this thread is inside one, or holds a `Mutex`.
  static bool is_active();

 private:
  friend class Mutex;

  static void enter();
  static void leave();
};

/// A mutex that is a `NoFork` while it is held. A child finds it free, and what it guards whole.
class Mutex {
 public:
  void lock() {
    NoFork::enter();
    mutex_.lock();
  }
  bool try_lock() {
    NoFork::enter();
    if (mutex_.try_lock()) return true;
    NoFork::leave();
    return false;
  }
  void unlock() {
    mutex_.unlock();
    NoFork::leave();
  }

 private:
  std::mutex mutex_;
};

/// A mutex for long work and for users' code. Waiting for it can be cancelled. A child finds it
/// free even if it was held, so work that stops at any point must be safe to start again.
class LongMutex {
 public:
  void lock();
  void unlock() { holder_ = 0; }

 private:
  std::atomic<std::uint32_t> holder_ = 0;  // The generation of the process that locked it, or 0.
};

/// What the lambda `make` returns, in place of a function's static. It is made on first use, under
/// `NoFork`, and never destroyed, so that ops still work in other statics' destructors.
template <class Make>
  requires std::is_empty_v<Make>
auto& made_once(Make make) {
  using Value = decltype(make());
  static constinit std::atomic<Value*> known = nullptr;
  if (Value* value = known.load(std::memory_order_acquire)) [[likely]] {
    return *value;
  }
  const NoFork no_fork;
  static auto* const made = new Value(make());
  known.store(made, std::memory_order_release);
  return *made;
}

}  // namespace weft
