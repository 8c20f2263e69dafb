#include "gpu/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include <weft/kernel_cache.h>

#include "core/fail.h"
#include "core/os/files.h"
#include "core/profile_span.h"
#include "gpu/disk_cache.h"

namespace weft {
namespace {

constinit std::atomic<std::int64_t> compilations = 0;
constinit std::atomic<std::int64_t> memory_hits = 0;
constinit std::atomic<std::int64_t> disk_hits = 0;

std::string key_of(const KernelSource& source) {
  std::string key = fmt::format("{}\n", to_string(source.language));
  for (const std::string& option : source.options) {
    key += fmt::format("{}:{}\n", option.size(), option);
  }
  return key + '\n' + source.code;
}

/// Whether the compiler may read files that are not its own, and that so may change.
bool reads_files(const KernelSource& source) {
  for (const std::string& option : source.options) {
    for (const char* start : {"-I", "-include", "-isystem", "-iquote", "--include", "--pre-incl"}) {
      if (option.starts_with(start)) return true;
    }
  }
  const std::string& code = source.code;
  for (std::size_t at = 0; (at = code.find("include", at)) != std::string::npos; ++at) {
    const std::size_t first = code.find_first_not_of(" \t", at + 7) + 1;
    if (first == 0 || (code[first - 1] != '"' && code[first - 1] != '<')) continue;
    const std::string name = code.substr(first, code.find_first_of("\">\n", first) - first);
    if (os::is_readable(name)) return true;
  }
  return false;
}

}  // namespace

namespace gpu {

KernelCache::KernelCache(Driver& driver, const DeviceInfo& info)
    : driver_(driver),
      key_prefix_(fmt::format("{}\n{}\n{}\n", driver.compiler(), info.name, info.driver)) {}

std::shared_ptr<KernelCache::Entry> KernelCache::request(const std::string& key) {
  // Unloading may wait for the device, so these are destroyed after the lock is released.
  std::vector<std::shared_ptr<Entry>> evicted;
  const std::lock_guard lock(mutex_);
  auto found = entries_.find(key);
  if (found == entries_.end()) found = entries_.emplace(key, std::make_shared<Entry>()).first;
  std::shared_ptr<Entry> wanted = found->second;
  wanted->last_request = ++requests_;

  // An entry that only the map refers to can gain no other owner while the lock is held.
  std::vector<decltype(entries_)::iterator> unused;
  for (auto each = entries_.begin(); each != entries_.end(); ++each) {
    if (each->second.use_count() == 1) unused.push_back(each);
  }
  std::ranges::sort(unused, {}, [](const auto& each) { return each->second->last_request; });
  for (std::int64_t i = 0; i < std::ssize(unused) - most_unused; ++i) {
    evicted.push_back(std::move(unused[i]->second));
    entries_.erase(unused[i]);
  }
  return wanted;
}

LoadedKernel KernelCache::get(const KernelSource& source, const std::string& entry) {
  const std::string key = key_of(source);
  const std::shared_ptr<Entry> owner = request(key);
  Entry& known = *owner;

  const std::lock_guard lock(known.mutex);
  if (known.module) {
    ++memory_hits;
    ProfileSpan::describe_innermost("found in memory");
  } else {
    known.module = load_or_compile(source, key_prefix_ + key);
    if (!known.module) fail(ErrorKind::device, "the driver loaded no module");
  }
  std::unique_ptr<Driver::Kernel>& kernel = known.kernels[entry];
  if (!kernel) kernel = known.module->kernel(entry);
  if (!kernel) {
    known.kernels.erase(entry);
    const bool is_mangled = source.language == Language::cuda ||
                            source.language == Language::cuda_tile ||
                            source.language == Language::ptx || source.language == Language::hip;
    fail(ErrorKind::argument, "the source has no kernel named {}{}", entry,
         is_mangled ? "; is it declared extern \"C\"?" : "");
  }
  return {owner, kernel.get()};
}

std::unique_ptr<Driver::Module> KernelCache::load_or_compile(const KernelSource& source,
                                                             const std::string& key) {
  const DiskCache disk = reads_files(source) ? DiskCache("", 0) : DiskCache::from_environment();
  std::unique_ptr<Driver::Module> module;
  if (const std::optional<std::string> binary = disk.read(key)) {
    try {
      module = driver_.load(*binary);
    } catch (const Error&) {
      module = nullptr;  // An entry that the driver refuses is a miss like any other.
    }
  }
  if (module) {
    ++disk_hits;
    ProfileSpan::describe_innermost("found on disk");
    return module;
  }
  const std::string binary = driver_.compile(source);
  ++compilations;
  ProfileSpan::describe_innermost("compiled");
  module = driver_.load(binary);
  disk.write(key, binary);
  return module;
}

}  // namespace gpu

namespace kernel_cache {

Statistics statistics() {
  return {.compilations = compilations, .memory_hits = memory_hits, .disk_hits = disk_hits};
}

Info info() { return gpu::DiskCache::from_environment().info(); }

void clear() {
  const OpScope scope("kernel_cache::clear");
  gpu::DiskCache::from_environment().clear();
}

}  // namespace kernel_cache
}  // namespace weft
