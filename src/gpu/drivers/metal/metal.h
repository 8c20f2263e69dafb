#pragma once

#include <vector>

#include "gpu/adapter.h"

namespace weft::gpu {

/// Loads Metal, and lists the devices that have Metal 3, those that save power last. If there is
/// none, it throws the reason.
std::vector<Adapter> find_metal_devices();

}  // namespace weft::gpu
