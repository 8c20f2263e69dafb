#include "cpu/quantized/kernels.h"

#include "core/fork.h"
#include "core/os/machine.h"
#include "cpu/simd/target.h"

namespace weft::cpu {

void store_partial_tile(const float* sums, int tokens, int width, const TileResult& result) {
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t column = 0; column < result.columns; ++column) {
      const float addend = result.addend ? result.addend[token * result.addend_stride + column] : 0;
      result.y[token * result.stride + column] = addend + sums[token * width + column];
    }
  }
}

std::vector<const IntegerKernels*> usable_integer_kernels() {
  std::vector<const IntegerKernels*> usable = {&baseline_kernels};
#if defined(__x86_64__)
  if (target() == Target::baseline || target() == Target::sse4) return usable;
  usable.push_back(&avx2_kernels);
  if (__builtin_cpu_supports("avxvnni")) usable.push_back(&avx_vnni_kernels);
  if (target() == Target::avx512 && __builtin_cpu_supports("avx512vnni")) {
    usable.push_back(&avx512_vnni_kernels);
  }
#elif defined(__aarch64__)
  if (os::has_arm_dot_product()) usable.push_back(&neon_dot_kernels);
#endif
  return usable;
}

const IntegerKernels& best_integer_kernels() {
  return *made_once([] { return usable_integer_kernels().back(); });
}

}  // namespace weft::cpu
