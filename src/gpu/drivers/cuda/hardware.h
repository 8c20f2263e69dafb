#pragma once

#include <weft/driver.h>

#include "gpu/drivers/cuda/compiler.h"

namespace weft::gpu::cuda {

/// One device, as it is known before it is opened.
struct Hardware {
  int device;
  int driver_version;
  DeviceInfo info;
  Capabilities capabilities;
  Compiler compiler;
};

std::unique_ptr<Driver> open_driver(const Api& api, const Hardware& hardware);

}  // namespace weft::gpu::cuda
