#pragma once

#include <cstdint>

namespace weft::cpu {

inline constexpr std::int64_t cache_line_bytes = 64;

}  // namespace weft::cpu
