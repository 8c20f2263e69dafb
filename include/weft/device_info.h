#pragma once

#include <cstdint>
#include <string>

#include <weft/device.h>

#pragma GCC visibility push(default)

namespace weft {

/// What a device is.
struct DeviceInfo {
  std::string name = {};    ///< As its maker calls it.
  std::string driver = {};  ///< The driver's name and version. Empty for the CPU.
  std::int64_t memory_bytes = 0;
  /// Whether it only imitates a GPU on the CPU. `Device::best` never chooses such a device.
  bool is_software = false;
};

/// Fails if the device is absent.
DeviceInfo device_info(Device device);

/// Why no device of this kind is present, or nothing if one is.
std::string why_absent(DeviceKind kind);

/// The tensor data that has gone to a device and come from it, in this process.
struct Transfers {
  std::int64_t uploads = 0;
  std::int64_t uploaded_bytes = 0;
  std::int64_t downloads = 0;
  std::int64_t downloaded_bytes = 0;

  bool operator==(const Transfers&) const = default;
};

/// All zero for the CPU.
Transfers transfers(Device device);

}  // namespace weft

#pragma GCC visibility pop
