#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <weft/profiler.h>

namespace weft::detail {

/// What one profiler has recorded, in bounded memory. The caller keeps threads apart.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    Activity activity = Activity::op;
    Device device;
    bool failed = false;
    int thread = 0;
    std::string name;
    std::string caller;  ///< The public op that the user called.
    std::string detail;
    Clock::time_point start;
    std::chrono::nanoseconds duration = {};
    std::chrono::nanoseconds nested = {};  ///< The time of the events inside this one.
  };

  /// The texts of an event are cut to this many bytes.
  static constexpr std::size_t longest_text = 256;

  explicit Profile(const ProfilerOptions& options) : options_(options) {}

  const ProfilerOptions& options() const { return options_; }
  /// Ignores an event that began before the profile did.
  void add(const Event& event);

  std::vector<ProfileRow> rows() const;
  std::string table() const;
  std::string trace() const;

 private:
  using RowKey = std::tuple<Activity, DeviceKind, int, std::string>;

  const char* gpu_timing() const;

  ProfilerOptions options_;
  Clock::time_point start_ = Clock::now();
  std::map<RowKey, ProfileRow> rows_;
  std::deque<Event> events_;
  std::int64_t dropped_ = 0;
};

}  // namespace weft::detail
