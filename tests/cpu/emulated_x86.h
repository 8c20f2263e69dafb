#pragma once

#include "cpu/quantized/kernels.h"

namespace weft::test {

// The integer kernels of instruction sets that this processor may lack.
extern const cpu::IntegerKernels emulated_avx_vnni;
extern const cpu::IntegerKernels emulated_avx512_vnni;

}  // namespace weft::test
