#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include <weft/device.h>

#include "gpu/launcher.h"

namespace weft::test {

/// The device that `WEFT_TEST_GPU` names, or else the first GPU. With none, using it says why.
inline Device test_gpu() {
  if (const char* name = std::getenv("WEFT_TEST_GPU")) return Device(name);
  const std::vector<Device> all = Device::all();
  return all.size() > 1 ? all[1] : Device("vulkan");
}

inline bool has_dtype(Device device, DType dtype) {
  return dtype != DType::f64 || device.is_cpu() || gpu::capabilities_of(device).f64;
}

/// Another program of this build, which may have been copied to another machine.
inline std::string program_named(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace weft::test
