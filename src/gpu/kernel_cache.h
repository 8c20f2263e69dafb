#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include <weft/driver.h>

namespace weft::gpu {

/// The kernels that one device has loaded, by their source. Threads may share it.
class KernelCache {
 public:
  KernelCache(Driver& driver, const DeviceInfo& info);

  /// From memory, or else from disk, or else from the compiler. It stays loaded.
  const Driver::Kernel& get(const std::string& source);

 private:
  struct Entry {
    /// Held while the kernel is made, which so happens once and holds up no other kernel.
    std::mutex mutex;
    std::unique_ptr<Driver::Kernel> kernel;
  };

  std::unique_ptr<Driver::Kernel> load_or_compile(const std::string& source);

  Driver& driver_;
  const std::string key_prefix_;
  std::mutex mutex_;  // Guards the map, and not its entries.
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace weft::gpu
