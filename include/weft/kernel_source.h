#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace weft {

/// A form of code that some kind of GPU takes.
enum class Language : std::uint8_t {
  cuda,       ///< CUDA C++, for NVRTC.
  cuda_tile,  ///< CUDA Tile C++, for NVRTC 13.3 or later.
  ptx,
  hip,
  msl,
  glsl,   ///< A compute shader for Vulkan 1.2.
  spirv,  ///< The bytes of a SPIR-V module.
};

/// Writes `CUDA C++`.
std::string_view to_string(Language language);

/// The code of one or more GPU kernels.
struct KernelSource {
  Language language;
  std::string code;
  /// For NVRTC or hipRTC, such as `-DWIDTH=4`. The other compilers take none.
  std::vector<std::string> options = {};
};

}  // namespace weft

#pragma GCC visibility pop
