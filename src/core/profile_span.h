#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include <weft/profiler.h>

#include "core/modes.h"

namespace weft {

/// Times its own life as one event, for every profiler at work. With none, it costs one load.
///
///     ProfileSpan span(Activity::transfer, "upload", device);
///     if (span) span.describe(fmt::format("{} bytes", bytes));
class ProfileSpan {
 public:
  ProfileSpan(Activity activity, std::string_view name, Device device) {
    if (is_wanted()) begin(activity, name, device);
  }
  ProfileSpan(const ProfileSpan&) = delete;
  ProfileSpan& operator=(const ProfileSpan&) = delete;
  ~ProfileSpan() {
    if (open_) end();
  }

  /// False if no profiler is at work.
  static bool is_wanted() { return listeners_.load(std::memory_order_relaxed) != 0; }
  /// Whether a profiler asks that each op wait for its device.
  static bool should_wait() { return waiters_.load(std::memory_order_relaxed) != 0; }

  // These change this thread's innermost span, if it has one.
  static void reclassify(Activity activity);
  static void describe_innermost(std::string_view detail);

  /// Whether the span is being recorded. If it is not, the two setters do nothing.
  explicit operator bool() const { return open_ != nullptr; }
  void describe(std::string detail);
  void set_device(Device device);

 private:
  friend class Profiler;

  void begin(Activity activity, std::string_view name, Device device);
  void end() noexcept;

  // WEFT_PROFILE counts as one until the first span has read it, so no static initializer has to.
  static constinit inline std::atomic<int> listeners_ = 1;
  static constinit inline std::atomic<int> waiters_ = 0;
  OpenSpan* open_ = nullptr;
};

}  // namespace weft
