#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace weft {

/// A language that kernels are generated in.
enum class Dialect : std::uint8_t { glsl, cuda, hip, msl };

}  // namespace weft

#pragma GCC visibility pop
