#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include <weft/cancellation.h>

#include "core/fork.h"
#include "core/modes.h"

namespace weft::plan {

/// The threads that wait for one resource under one lock, first in, first out. Each sleeps on a
/// condition variable of its own, so that freeing the resource wakes one thread and not all.
///
/// Handing over to a sleeping thread takes about as long as a short call. So running threads may
/// overtake the queue, but only until its first thread has been first for a time slice.
class FairQueue {
  using Clock = std::chrono::steady_clock;

  /// How often a thread that can be cancelled wakes up to check.
  static constexpr std::chrono::milliseconds check_period{50};

 public:
  /// One thread's wait. It joins the queue when it first has to sleep.
  class Waiter {
   public:
    Waiter(FairQueue& queue, std::unique_lock<Mutex>& lock) : queue_(queue), lock_(lock) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter() { leave(); }

    /// Gives the next thread its turn. It need not be woken if this one has taken all there was.
    void leave(bool wakes_next = true) {
      if (!place_) return;
      if (!lock_.owns_lock()) lock_.lock();
      const bool was_first = is_first();
      queue_.waiters_.erase(*place_);
      place_.reset();
      has_seen_slice_end_ = false;
      if (!was_first) return;
      queue_.start_slice();
      if (wakes_next) queue_.wake_first();
    }

    /// Whether it is first, and nobody may overtake it any more.
    bool is_overdue() const { return is_first() && queue_.has_slice_ended(); }

    bool may_go() const {
      return place_ ? is_first() : queue_.waiters_.empty() || !queue_.has_slice_ended();
    }

    /// Returns when the resource may have come free, or when this thread has become overdue. If it
    /// throws for a cancellation, the lock is not held.
    void wait() {
      const bool was_woken_in_vain = place_.has_value();
      if (!place_) join();
      // The slice may have ended since the caller asked, so it gets one more look before it sleeps.
      if (is_first() && !has_seen_slice_end_) {
        is_resting_ = was_woken_in_vain;
        woken_->wait_until(lock_, Clock::time_point(queue_.slice_end_));
        is_resting_ = false;
        has_seen_slice_end_ = queue_.has_slice_ended();
      } else if (thread_modes.cancellation) {
        woken_->wait_until(lock_, next_check_);
      } else {
        woken_->wait(lock_);
      }
      if (!thread_modes.cancellation || Clock::now() < next_check_) return;
      lock_.unlock();  // The check may run users' code.
      throw_if_cancelled();
      lock_.lock();
      next_check_ = Clock::now() + check_period;
    }

   private:
    friend class FairQueue;

    void join() {
      if (!woken_) woken_.emplace();
      thread_ = std::this_thread::get_id();
      next_check_ = Clock::now() + check_period;
      if (queue_.waiters_.empty()) queue_.start_slice();
      place_ = queue_.waiters_.insert(queue_.waiters_.end(), this);
    }

    bool is_first() const { return place_ && *place_ == queue_.waiters_.begin(); }

    FairQueue& queue_;
    std::unique_lock<Mutex>& lock_;
    std::optional<std::condition_variable_any> woken_;  // Making it allocates, so only waits do.
    std::thread::id thread_;
    Clock::time_point next_check_;
    std::optional<std::list<Waiter*>::iterator> place_;
    /// Once it has been overtaken it sleeps out the slice, since it would only be overtaken again.
    bool is_resting_ = false;
    bool has_seen_slice_end_ = false;
  };

  void wake_first() {
    if (!waiters_.empty() && !waiters_.front()->is_resting_) waiters_.front()->woken_->notify_one();
  }
  /// For a change after which some of the threads may no longer need the resource.
  void wake_all() {
    for (Waiter* waiter : waiters_) waiter->woken_->notify_one();
  }

  /// For a child of fork(), before its new threads can reuse the stacks that the waiters are on.
  void forget_other_threads() {
    waiters_.remove_if(
        [](const Waiter* each) { return each->thread_ != std::this_thread::get_id(); });
  }

 private:
  void start_slice() { slice_end_ = Clock::now() + std::chrono::milliseconds(1); }
  bool has_slice_ended() const { return Clock::now() >= slice_end_; }

  std::list<Waiter*> waiters_;
  Clock::time_point slice_end_;
};

}  // namespace weft::plan
