#include "core/profile.h"
#include "core/enum_names.h"

#include <algorithm>
#include <array>

#include <weft/json.h>

#include "core/fail.h"

namespace weft::detail {
namespace {

// A program that gives its kernels ever new names must not grow without bound.
constexpr std::size_t most_names = 4096;

std::string_view label_of(Activity activity) {
  static constexpr EnumName<Activity> labels[] = {{Activity::op, "op"},
                                                  {Activity::no_kernel, "no kernel"},
                                                  {Activity::launch, "launch"},
                                                  {Activity::compile, "compile"},
                                                  {Activity::transfer, "transfer"},
                                                  {Activity::wait, "wait"}};
  return name_in(labels, activity);
}

double microseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

}  // namespace

void Profile::add(const Event& event) {
  if (event.start < start_) return;
  RowKey key = {event.activity, event.device.kind(), event.device.index(), event.name};
  auto& name = std::get<std::string>(key);
  if (rows_.size() >= most_names && !rows_.contains(key)) name = "(others)";
  ProfileRow& row = rows_[key];
  if (row.calls == 0) row = {event.activity, name, event.device};
  ++row.calls;
  row.total += event.duration;
  row.self += event.duration - event.nested;

  if (std::ssize(events_) < options_.max_events) {
    events_.push_back(event);
  } else {
    ++dropped_;
  }
}

std::vector<ProfileRow> Profile::rows() const {
  std::vector<ProfileRow> sorted;
  sorted.reserve(rows_.size());
  for (const auto& [key, row] : rows_) sorted.push_back(row);
  std::sort(sorted.begin(), sorted.end(),
            [](const ProfileRow& a, const ProfileRow& b) { return a.self > b.self; });
  return sorted;
}

const char* Profile::gpu_timing() const {
  return options_.wait_for_devices
             ? "All times are the host's. Each GPU op waits for its work, which its total includes."
             : "All times are the host's. A GPU op only queues its work, which later waits "
               "include.";
}

std::string Profile::table() const {
  const std::vector<ProfileRow> sorted = rows();
  std::size_t width = 4;
  double busy = 0;
  bool has_gpu = false;
  for (const ProfileRow& row : sorted) {
    width = std::max(width, row.name.size());
    busy += microseconds(row.self);
    has_gpu = has_gpu || !row.device.is_cpu();
  }

  std::string text = fmt::format("{:{}}  {:9}  {:9} {:>9} {:>11} {:>11} {:>7}\n", "name", width,
                                 "activity", "device", "calls", "total ms", "self ms", "self %");
  for (const ProfileRow& row : sorted) {
    const double self = microseconds(row.self);
    text +=
        fmt::format("{:{}}  {:9}  {:9} {:9} {:11.3f} {:11.3f} {:7.1f}\n", row.name, width,
                    label_of(row.activity), to_string(row.device), row.calls,
                    microseconds(row.total) / 1000, self / 1000, busy > 0 ? 100 * self / busy : 0);
  }
  if (has_gpu) text += fmt::format("{}\n", gpu_timing());
  if (dropped_ > 0) text += fmt::format("The trace lacks the last {} events.\n", dropped_);
  return text;
}

std::string Profile::trace() const {
  std::string text = fmt::format(
      R"({{"otherData":{{"timing":"{}","dropped_events":{}}},"traceEvents":[)"
      "\n"
      R"({{"ph":"M","pid":1,"name":"process_name","args":{{"name":"weft, on the host"}}}})",
      gpu_timing(), dropped_);
  for (const Event& event : events_) {
    text += ",\n";
    text +=
        fmt::format(R"({{"ph":"X","pid":1,"tid":{},"ts":{:.3f},"dur":{:.3f},"cat":"{}","name":{},)",
                    event.thread, microseconds(event.start - start_), microseconds(event.duration),
                    label_of(event.activity), json::quote(event.name));
    text += fmt::format(R"("args":{{"device":"{}")", event.device);
    if (!event.detail.empty()) text += R"(,"detail":)" + json::quote(event.detail);
    if (!event.caller.empty()) text += R"(,"in":)" + json::quote(event.caller);
    if (event.failed) text += R"(,"failed":true)";
    text += "}}";
  }
  text += "\n]}\n";
  return text;
}

}  // namespace weft::detail
