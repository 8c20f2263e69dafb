#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <stop_token>

// Stopping long work. See docs/cancellation.md.

#pragma GCC visibility push(default)

namespace weft {

/// Throws an `Error` of the kind `cancelled` if a `Cancellable` around this call says to stop. Each
/// op does so before it starts. Call it in your own long loops, also inside `parallel_for`.
void throw_if_cancelled();

/// While it lives, the ops, backward passes and compiled functions that this thread calls can be
/// stopped. Scopes nest, and any of them can stop the work.
class Cancellable {
 public:
  /// Stops the work once any thread has requested that of the token's source.
  explicit Cancellable(std::stop_token token);

  /// Stops the work once `should_stop` has returned true, or has thrown an exception, which then
  /// reaches the caller. It is called only on this thread, at each check or, with a `period`, at
  /// the first check after each period. It runs outside the caller's scopes, and may use weft.
  explicit Cancellable(std::function<bool()> should_stop, std::chrono::milliseconds period = {});

  Cancellable(const Cancellable&) = delete;
  Cancellable& operator=(const Cancellable&) = delete;
  ~Cancellable();

 private:
  friend void throw_if_cancelled();

  bool says_stop() const;

  std::stop_token token_;
  std::function<bool()> should_stop_;
  std::chrono::nanoseconds period_ = {};
  const void* thread_ = nullptr;
  mutable std::chrono::nanoseconds next_call_ = {};
  mutable std::atomic<bool> has_stopped_ = false;
  const Cancellable* outer_;
};

/// Suspends the `Cancellable` scopes around it while it lives, for writes that belong together.
class Uncancellable {
 public:
  Uncancellable();
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable();

 private:
  const Cancellable* outer_;
};

}  // namespace weft

#pragma GCC visibility pop
