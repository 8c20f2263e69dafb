#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

namespace weft::plan {

/// Decides who is next among the threads that wait for one resource under one lock.
///
/// At first a running thread may overtake one that has to be woken, which saves a context switch
/// for each short call. So that none starves, a thread that has waited for a millisecond joins a
/// first-in, first-out queue, which nobody overtakes.
class FairQueue {
 public:
  /// One thread's wait.
  class Waiter {
   public:
    Waiter(FairQueue& queue, std::unique_lock<std::mutex>& lock, std::condition_variable& changed)
        : queue_(queue), lock_(lock), changed_(changed) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter() { leave(); }

    void leave() {
      if (!std::exchange(is_queued_, false)) return;
      if (!lock_.owns_lock()) lock_.lock();
      queue_.waiters_.remove(this);
      changed_.notify_all();
    }

    bool is_first() const { return !queue_.waiters_.empty() && queue_.waiters_.front() == this; }
    bool may_go() const { return queue_.waiters_.empty() || is_first(); }

    /// Returns when the resource may have come free.
    void wait() {
      if (is_queued_) return changed_.wait(lock_);
      if (!queues_at_) queues_at_ = Clock::now() + std::chrono::milliseconds(1);
      if (changed_.wait_until(lock_, *queues_at_) == std::cv_status::no_timeout) return;
      queue_.waiters_.push_back(this);
      is_queued_ = true;
    }

   private:
    using Clock = std::chrono::steady_clock;

    FairQueue& queue_;
    std::unique_lock<std::mutex>& lock_;
    std::condition_variable& changed_;
    std::optional<Clock::time_point> queues_at_;
    bool is_queued_ = false;
  };

 private:
  std::list<const Waiter*> waiters_;
};

}  // namespace weft::plan
