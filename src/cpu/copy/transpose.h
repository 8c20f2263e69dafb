#pragma once

#include <cstdint>

namespace weft::cpu {

/// Sets to[c * to_stride + r] = from[r * from_stride + c] for elements of `size` bytes, on the
/// calling thread. It is meant for blocks that fit in the cache.
void transpose(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride,
               std::int64_t rows, std::int64_t columns, int size);

}  // namespace weft::cpu
