#pragma once

#include <weft/kernel_source.h>

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// A kernel for Metal 3, with its arguments in buffer 0. It needs fast math to be off.
KernelSource print_msl(const ThreadProgram& program);

}  // namespace weft::gpu
