#pragma once

#include <weft/kernel_source.h>

#include "gpu/lowering/thread_program.h"

// Neither source includes a header.

namespace weft::gpu {

KernelSource print_cuda(const ThreadProgram& program);
KernelSource print_hip(const ThreadProgram& program);

}  // namespace weft::gpu
