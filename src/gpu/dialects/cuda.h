#pragma once

#include <weft/kernel_source.h>

#include "gpu/lowering/thread_program.h"

// The generated CUDA and HIP sources include no header.

namespace weft::gpu {

KernelSource print_cuda(const ThreadProgram& program);
KernelSource print_hip(const ThreadProgram& program);

}  // namespace weft::gpu
