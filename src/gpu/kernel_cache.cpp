#include "gpu/kernel_cache.h"

#include <atomic>

#include <weft/kernel_cache.h>

#include "core/fail.h"
#include "core/profile_span.h"
#include "gpu/disk_cache.h"

namespace weft {
namespace {

constinit std::atomic<std::int64_t> compilations = 0;
constinit std::atomic<std::int64_t> memory_hits = 0;
constinit std::atomic<std::int64_t> disk_hits = 0;

}  // namespace

namespace gpu {

KernelCache::KernelCache(Driver& driver, const DeviceInfo& info)
    : driver_(driver),
      key_prefix_(fmt::format("{}\n{}\n{}\n", driver.compiler(), info.name, info.driver)) {}

const Driver::Kernel& KernelCache::get(const std::string& source) {
  std::unique_lock map_lock(mutex_);
  Entry& entry = entries_[source];
  map_lock.unlock();

  const std::lock_guard lock(entry.mutex);
  if (entry.kernel) {
    ++memory_hits;
    ProfileSpan::describe_innermost("found in memory");
  } else {
    entry.kernel = load_or_compile(source);
    if (!entry.kernel) fail(ErrorKind::device, "the driver loaded no kernel");
  }
  return *entry.kernel;
}

std::unique_ptr<Driver::Kernel> KernelCache::load_or_compile(const std::string& source) {
  const DiskCache disk = DiskCache::from_environment();
  const std::string key = key_prefix_ + source;
  std::unique_ptr<Driver::Kernel> kernel;
  if (const std::optional<std::string> binary = disk.read(key)) {
    try {
      kernel = driver_.load(*binary);
    } catch (const Error&) {
      kernel = nullptr;  // An entry that the driver refuses is a miss like any other.
    }
  }
  if (kernel) {
    ++disk_hits;
    ProfileSpan::describe_innermost("found on disk");
    return kernel;
  }
  const std::string binary = driver_.compile(source);
  ++compilations;
  ProfileSpan::describe_innermost("compiled");
  kernel = driver_.load(binary);
  disk.write(key, binary);
  return kernel;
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
