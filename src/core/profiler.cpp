// The profilers that are at work, and how spans reach them.

#include <weft/profiler.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <mutex>
#include <system_error>

#include <weft/os.h>

#include "core/fail.h"
#include "core/fork.h"
#include "core/immortal.h"
#include "core/profile.h"
#include "core/profile_span.h"

namespace weft {
namespace {

using detail::Profile;

/// The lock guards the list and every profile.
struct Active {
  static Active& get() {
    return made_once([] { return Active(); });
  }

  Mutex mutex;
  std::vector<Profile*> profiles;
};

void write_file(const std::string& path, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), "w");
  const bool written = file && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (!file || std::fclose(file) != 0 || !written) {
    fail(ErrorKind::io, "cannot write the profile '{}': {}", path,
         std::generic_category().message(errno));
  }
}

/// The profiler that WEFT_PROFILE asks for.
class ProcessProfiler {
 public:
  ProcessProfiler(const char* path, const ProfilerOptions& options)
      : path_(writable(path)), profiler_(options) {}

  void save() noexcept {
    if (os::process_id() != owner_) return;  // A child of fork() leaves the files to its parent.
    try {
      profiler_.stop();
      profiler_.save_trace(path_);
      if (is_regular_file(path_)) write_file(path_.string() + ".txt", profiler_.table());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no caller is left to tell
    }
  }

 private:
  /// A bad path should not take a whole run to show, and the working folder may change.
  static std::filesystem::path writable(const char* path) {
    write_file(path, "");
    return std::filesystem::absolute(path);
  }

  std::filesystem::path path_;
  Profiler profiler_;
  std::int64_t owner_ = os::process_id();
};

void profile_process_if_asked() {
  const char* path = std::getenv("WEFT_PROFILE");
  if (!path || *path == '\0') return;
  const char* wait = std::getenv("WEFT_PROFILE_WAIT");
  const std::string_view choice = wait && *wait != '\0' ? wait : "0";
  if (choice != "0" && choice != "1") {
    fail(ErrorKind::argument, "WEFT_PROFILE_WAIT: expected 0 or 1, got '{}'", choice);
  }
  static const Immortal<ProcessProfiler> process(
      path, ProfilerOptions{.wait_for_devices = choice == "1"});
  std::atexit([] { process->save(); });
}

/// Small numbers read better in a trace than the system's.
int thread_number() {
  static std::atomic<int> last = 0;
  thread_local const int number = ++last;
  return number;
}

}  // namespace

struct OpenSpan {
  /// The innermost span, unless this is a worker that has inherited it. Only the thread that began
  /// a span changes it, and a worker's time is no part of that thread's.
  static OpenSpan* innermost_own() {
    OpenSpan* span = thread_modes.span;
    return span && span->event.thread == thread_number() ? span : nullptr;
  }

  Profile::Event event;
  OpenSpan* outer = thread_modes.span;
  int exceptions = std::uncaught_exceptions();
};

void ProfileSpan::begin(Activity activity, std::string_view name, Device device) {
  // A bad setting is thrown once, and then the process goes on without a profile.
  std::exception_ptr trouble;
  {
    const NoFork no_fork;
    [[maybe_unused]] static const bool environment_is_read = [&] {
      try {
        profile_process_if_asked();
      } catch (...) {
        trouble = std::current_exception();
      }
      --listeners_;
      return true;
    }();
  }
  if (trouble) std::rethrow_exception(trouble);
  if (!is_wanted()) return;

  auto open = std::make_unique<OpenSpan>();
  Profile::Event& event = open->event;
  event.activity = activity;
  event.device = device;
  event.thread = thread_number();
  event.name = name.substr(0, Profile::longest_text);
  if (const std::string_view caller = OpScope::current(); caller != name) {
    event.caller = caller.substr(0, Profile::longest_text);
  }
  event.start = Profile::Clock::now();
  thread_modes.span = open_ = open.release();
}

void ProfileSpan::end() noexcept {
  const std::unique_ptr<OpenSpan> open(open_);
  Profile::Event& event = open->event;
  event.duration = Profile::Clock::now() - event.start;
  event.failed = std::uncaught_exceptions() > open->exceptions;
  thread_modes.span = open->outer;
  if (OpenSpan* span = OpenSpan::innermost_own()) span->event.nested += event.duration;
  try {
    const std::lock_guard lock(Active::get().mutex);
    for (Profile* profile : Active::get().profiles) profile->add(event);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the op matters more
  }
}

void ProfileSpan::reclassify(Activity activity) {
  if (OpenSpan* span = OpenSpan::innermost_own()) span->event.activity = activity;
}

void ProfileSpan::describe_innermost(std::string_view detail) {
  if (OpenSpan* span = OpenSpan::innermost_own()) span->event.detail = detail;
}

void ProfileSpan::describe(std::string detail) {
  if (detail.size() > Profile::longest_text)
    detail.replace(Profile::longest_text, detail.npos, "...");
  if (open_) open_->event.detail = std::move(detail);
}

void ProfileSpan::set_device(Device device) {
  if (open_) open_->event.device = device;
}

Profiler::Profiler(const ProfilerOptions& options) : profile_(std::make_unique<Profile>(options)) {
  if (options.max_events < 0) {
    fail(ErrorKind::argument, "Profiler: max_events must be 0 or more, got {}", options.max_events);
  }
  const std::lock_guard lock(Active::get().mutex);
  Active::get().profiles.push_back(profile_.get());
  ++ProfileSpan::listeners_;
  if (options.wait_for_devices) ++ProfileSpan::waiters_;
}

Profiler::~Profiler() { stop(); }

void Profiler::stop() {
  const std::lock_guard lock(Active::get().mutex);
  if (std::erase(Active::get().profiles, profile_.get()) == 0) return;
  --ProfileSpan::listeners_;
  if (profile_->options().wait_for_devices) --ProfileSpan::waiters_;
}

std::vector<ProfileRow> Profiler::rows() const {
  const std::lock_guard lock(Active::get().mutex);
  return profile_->rows();
}

std::string Profiler::table() const {
  const std::lock_guard lock(Active::get().mutex);
  return profile_->table();
}

std::string Profiler::trace() const {
  const std::lock_guard lock(Active::get().mutex);
  return profile_->trace();
}

void Profiler::save_trace(const std::string& path) const { write_file(path, trace()); }

}  // namespace weft
