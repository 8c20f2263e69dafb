#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

namespace weft::plan {

/// Decides who is next among the threads that wait for one thing under one lock.
///
/// A thread that is running may pass one that has to be woken, which saves a switch of threads for
/// each short call. One that has waited for a millisecond takes a place, and is passed no more.
class Line {
 public:
  /// One thread's wait.
  class Waiter {
   public:
    Waiter(Line& line, std::unique_lock<std::mutex>& lock, std::condition_variable& changed)
        : line_(line), lock_(lock), changed_(changed) {}
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    ~Waiter() { leave(); }

    void leave() {
      if (!std::exchange(has_place_, false)) return;
      if (!lock_.owns_lock()) lock_.lock();
      line_.places_.remove(this);
      changed_.notify_all();
    }

    bool is_first() const { return !line_.places_.empty() && line_.places_.front() == this; }
    bool may_go() const { return line_.places_.empty() || is_first(); }

    /// Returns when there is reason to look again.
    void wait() {
      if (has_place_) return changed_.wait(lock_);
      if (!patient_until_) patient_until_ = Clock::now() + std::chrono::milliseconds(1);
      if (changed_.wait_until(lock_, *patient_until_) == std::cv_status::no_timeout) return;
      line_.places_.push_back(this);
      has_place_ = true;
    }

   private:
    using Clock = std::chrono::steady_clock;

    Line& line_;
    std::unique_lock<std::mutex>& lock_;
    std::condition_variable& changed_;
    std::optional<Clock::time_point> patient_until_;
    bool has_place_ = false;
  };

 private:
  std::list<const Waiter*> places_;
};

}  // namespace weft::plan
