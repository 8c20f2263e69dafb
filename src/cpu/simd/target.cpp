#include "cpu/simd/target.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include <weft/device.h>

#include "core/fail.h"

namespace weft {
namespace cpu {
namespace {

#if defined(__x86_64__)
constexpr std::array<std::string_view, 4> target_names = {"ssse3", "sse4", "avx2", "avx512"};

/// Each level needs all the features that Highway enables for it.
Target best_target() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("pclmul") ||
      !__builtin_cpu_supports("aes")) {
    return Target::baseline;
  }
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("f16c")) {
    return Target::sse4;
  }
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw")) {
    return Target::avx2;
  }
  return Target::avx512;
}
#else
#if defined(__aarch64__)
constexpr std::array<std::string_view, 1> target_names = {"neon"};
#else
constexpr std::array<std::string_view, 1> target_names = {"baseline"};
#endif

Target best_target() { return Target::baseline; }
#endif

Target requested_target() {
  const char* name = std::getenv("WEFT_CPU_TARGET");
  if (!name || *name == '\0') return Target::avx512;
  const auto* found = std::find(target_names.begin(), target_names.end(), name);
  if (found == target_names.end()) {
    std::string known;
    for (const std::string_view other : target_names) known.append(" ").append(other);
    fail(ErrorKind::argument, "WEFT_CPU_TARGET is '{}'; expected one of:{}", name, known);
  }
  return static_cast<Target>(found - target_names.begin());
}

}  // namespace

Target target() {
  static const Target chosen = std::min(best_target(), requested_target());
  return chosen;
}

}  // namespace cpu

std::string_view cpu_target() { return cpu::target_names[static_cast<std::size_t>(cpu::target())]; }

}  // namespace weft
