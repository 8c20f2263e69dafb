#include <weft/cancellation.h>

#include <algorithm>
#include <exception>

#include "core/fail.h"
#include "core/os/clock.h"

namespace weft {

void throw_if_cancelled() {
  for (const Cancellable* scope = thread_modes.cancellation; scope; scope = scope->outer_) {
    if (scope->says_stop()) fail(ErrorKind::cancelled, "the work was cancelled");
  }
}

Cancellable::Cancellable(std::stop_token token)
    : token_(std::move(token)), outer_(std::exchange(thread_modes.cancellation, this)) {}

Cancellable::Cancellable(std::function<bool()> should_stop, std::chrono::milliseconds period)
    : should_stop_(std::move(should_stop)),
      // A longer period would overflow the clock's nanoseconds.
      period_(std::clamp<std::chrono::milliseconds>(period, {}, std::chrono::years(100))),
      thread_(&thread_modes),
      outer_(std::exchange(thread_modes.cancellation, this)) {}

Cancellable::~Cancellable() { thread_modes.cancellation = outer_; }

bool Cancellable::says_stop() const {
  // A destructor that calls an op must not throw a second exception.
  const auto may_throw = [] { return std::uncaught_exceptions() == 0; };
  if (token_.stop_requested() || has_stopped_.load(std::memory_order_relaxed)) return may_throw();
  if (thread_ != &thread_modes || !should_stop_) return false;
  if (period_.count() > 0) {
    const std::chrono::nanoseconds now = os::coarse_time();
    if (next_call_.count() == 0) next_call_ = now + period_;
    if (now < next_call_) return false;
    next_call_ = now + period_;
  }
  if (!may_throw()) return false;
  // The function must not add to a trace that it interrupts. And this thread may hold a slot, so a
  // compiled function that it calls has to run eagerly, as it does inside a plan.
  const Override apart(thread_modes, Modes());
  thread_modes.is_in_plan = true;
  try {
    if (!should_stop_()) return false;
  } catch (...) {
    has_stopped_ = true;
    throw;
  }
  has_stopped_ = true;
  return true;
}

Uncancellable::Uncancellable() : outer_(std::exchange(thread_modes.cancellation, nullptr)) {}

Uncancellable::~Uncancellable() { thread_modes.cancellation = outer_; }

}  // namespace weft
