#pragma once

#include <cstdint>
#include <string>

#pragma GCC visibility push(default)

/// Compiled GPU kernels are kept in memory, and on disk for later processes.
namespace weft::kernel_cache {

/// Where this process has got its kernels from.
struct Statistics {
  std::int64_t compilations = 0;
  std::int64_t memory_hits = 0;
  std::int64_t disk_hits = 0;
};

Statistics statistics();

/// The state of the cache on disk.
struct Info {
  /// `WEFT_CACHE_DIR`, or else `weft` in the XDG cache folder. Empty if the cache is off.
  std::string folder = {};
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  std::int64_t limit = 0;  ///< In bytes. `WEFT_CACHE_BYTES` sets it.
};

Info info();

/// Removes the entries on disk, and no other file. One that cannot be removed is an error.
void clear();

}  // namespace weft::kernel_cache

#pragma GCC visibility pop
