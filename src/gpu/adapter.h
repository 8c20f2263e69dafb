#pragma once

#include <functional>
#include <memory>

#include <weft/driver.h>

namespace weft::gpu {

/// A device that has been found. Opening it is costly, and waits for its first use.
struct Adapter {
  DeviceInfo info;
  std::function<std::unique_ptr<Driver>()> open;
};

}  // namespace weft::gpu
