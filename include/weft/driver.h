#pragma once

#include <cstdint>

#include <weft/dialect.h>

namespace weft {

/// What a device can do. The defaults are what every Vulkan device that weft accepts has.
struct Capabilities {
  Dialect dialect = Dialect::glsl;
  bool f64 = false;
  /// Atomic additions of floats. Without them, kernels retry a compare-and-swap.
  bool atomic_add_f32 = false;
  bool atomic_add_f64 = false;
  /// Atomic operations on 64-bit integers.
  bool atomic_i64 = false;
  /// Whether a kernel can ask that signed zeros, infinities and NaN be preserved.
  bool preserves_special_floats = false;
  int max_threads_per_block = 128;
  std::int64_t shared_memory_bytes = 16384;
  /// How much a launch can pass without a buffer.
  std::int64_t inline_argument_bytes = 128;
};

}  // namespace weft
