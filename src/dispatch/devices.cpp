#include <weft/device_info.h>

#include "core/os/machine.h"
#include "core/profile_span.h"
#include "gpu/context.h"
#include "gpu/registry.h"

namespace weft {

std::vector<Device> Device::all() {
  std::vector<Device> devices = gpu::devices();
  devices.insert(devices.begin(), Device());
  return devices;
}

Device Device::best() {
  for (const Device device : gpu::devices()) {
    if (!gpu::info_of(device).is_software) return device;
  }
  return {};
}

void Device::synchronize() const {
  // The CPU finishes each op before it returns.
  if (is_cpu()) return;
  const ProfileSpan span(Activity::wait, "synchronize", *this);
  gpu::context_of(*this).synchronize();
}

DeviceInfo device_info(Device device) {
  if (!device.is_cpu()) return gpu::info_of(device);
  return {.name = os::cpu_name(), .memory_bytes = os::physical_memory_bytes()};
}

std::string why_absent(DeviceKind kind) {
  return kind == DeviceKind::cpu ? "" : gpu::absence_of(kind);
}

Transfers transfers(Device device) {
  return device.is_cpu() ? Transfers() : gpu::context_of(device).transfers();
}

}  // namespace weft
