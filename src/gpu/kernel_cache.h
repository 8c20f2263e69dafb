#pragma once

#include <map>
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
  const Driver::Kernel& get(const KernelSource& source, const std::string& entry);

 private:
  struct Entry {
    /// Held while the module is compiled and loaded, so that this happens once and blocks no other
    /// entry.
    std::mutex mutex;
    std::unique_ptr<Driver::Module> module;
    std::map<std::string, std::unique_ptr<Driver::Kernel>> kernels;
  };

  std::unique_ptr<Driver::Module> load_or_compile(const KernelSource& source,
                                                  const std::string& key);

  Driver& driver_;
  const std::string key_prefix_;
  std::mutex mutex_;  // Guards the map, and not its entries.
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace weft::gpu
