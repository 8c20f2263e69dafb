#pragma once

#include <string>
#include <vector>

#include <weft/device_info.h>

// The devices other than the CPU. Each kind is looked for when it is first asked about.

namespace weft::gpu {

class Context;

/// By kind, and within a kind the fastest first.
std::vector<Device> devices();

/// Fails if the device is absent.
DeviceInfo info_of(Device device);

/// Empty if a device of this kind is present.
std::string absence_of(DeviceKind kind);

/// Opens the device at its first use. Fails if it is absent.
Context& context_of(Device device);

/// Waits for the work that any device has been given.
void drain_all() noexcept;

}  // namespace weft::gpu
