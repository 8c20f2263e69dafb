#include <immintrin.h>

#include "cpu/quantized/isa/x86.h"
#include "cpu/quantized/kernel_templates.h"

namespace weft::cpu {
namespace {
struct Local {};
}  // namespace

constinit const IntegerKernels avx512_vnni_kernels = integer_kernels_for<isa::Avx512Vnni<Local>>();

}  // namespace weft::cpu
