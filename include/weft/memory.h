#pragma once

#include <cstdint>
#include <optional>

#include <weft/device.h>

#pragma GCC visibility push(default)

namespace weft::memory {

/// The state of one device's allocator. Sizes include rounding to the allocator's size classes.
struct Statistics {
  std::int64_t live_bytes = 0;    ///< Held by tensors and by running kernels.
  std::int64_t peak_bytes = 0;    ///< The most that `live_bytes` has been since `reset_peak`.
  std::int64_t cached_bytes = 0;  ///< Freed, and kept for reuse.
  std::int64_t allocations = 0;   ///< Requests served so far, from the cache or not.
};

Statistics statistics(Device device = {});

/// Restarts `peak_bytes` from the bytes that are live now.
void reset_peak(Device device = {});

/// Returns the cached memory to the system.
void trim(Device device = {});

/// Limits live bytes. An allocation past the budget evicts idle plans, and throws if that is not
/// enough. `std::nullopt` lifts the limit.
void set_budget(std::optional<std::int64_t> bytes, Device device = {});

}  // namespace weft::memory

#pragma GCC visibility pop
