#pragma once

#include <string>

#include <weft/driver.h>

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// A compute shader for Vulkan 1.2, which has push constants and no descriptors.
std::string print_glsl(const ThreadProgram& program, const Capabilities& capabilities);

}  // namespace weft::gpu
