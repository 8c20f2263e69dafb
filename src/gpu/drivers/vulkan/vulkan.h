#pragma once

#include <vector>

#include "gpu/adapter.h"

namespace weft::gpu {

/// Loads Vulkan, and lists the devices that weft can use, the fastest first. If there is none, it
/// throws the reason.
std::vector<Adapter> find_vulkan_devices();

}  // namespace weft::gpu
