#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <weft/device.h>

#pragma GCC visibility push(default)

namespace weft {

/// What a stretch of time in a profile was spent on.
enum class Activity : std::uint8_t {
  op,
  no_kernel,  ///< An op without a kernel for its inputs: its definition ran, or it failed.
  launch,     ///< Of a tile kernel.
  compile,
  transfer,  ///< Between the host and a device.
  wait,      ///< For a device to finish.
};

struct ProfilerOptions {
  /// Waits for the GPU after each op. Otherwise an op's time is only that of queueing its work.
  bool wait_for_devices = false;
  /// The trace keeps this many events, the first to end. The table counts all.
  std::int64_t max_events = 500'000;
};

/// The sum of the events with one activity, name and device.
struct ProfileRow {
  Activity activity = Activity::op;
  std::string name;
  Device device;
  std::int64_t calls = 0;
  std::chrono::nanoseconds total = {};
  /// The part of `total` that was not spent in other events.
  std::chrono::nanoseconds self = {};
};

namespace detail {

class Profile;

}  // namespace detail

/// Records what weft does on all threads, until it is stopped or destroyed. Several may be at work.
/// `WEFT_PROFILE=trace.json` starts one for the whole process.
class Profiler {
 public:
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Ends the recording, and keeps what was recorded.
  void stop();

  /// By falling self time.
  std::vector<ProfileRow> rows() const;
  /// The rows as text.
  std::string table() const;
  /// The events in Chrome's JSON trace format, which Perfetto opens.
  std::string trace() const;
  /// Writes `trace()` to a file.
  void save_trace(const std::string& path) const;

 private:
  std::unique_ptr<detail::Profile> profile_;
};

}  // namespace weft

#pragma GCC visibility pop
