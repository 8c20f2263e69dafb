#include <immintrin.h>

#include "cpu/quantized/isa/x86.h"
#include "cpu/quantized/kernel_templates.h"

namespace weft::cpu {
namespace {
struct Local {};
}  // namespace

constinit const IntegerKernels avx2_kernels = integer_kernels_for<isa::Avx2<Local>>();

}  // namespace weft::cpu
