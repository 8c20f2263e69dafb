#pragma once

#include <vector>

#include "gpu/adapter.h"

namespace weft::gpu {

// Each loads the vendor's driver and compiler, and lists the devices in the vendor's order. If
// there is none, it throws the reason.

std::vector<Adapter> find_cuda_devices();
std::vector<Adapter> find_rocm_devices();

}  // namespace weft::gpu
