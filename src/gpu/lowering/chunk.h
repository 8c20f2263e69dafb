#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "core/fail.h"
#include "gpu/lowering/layout.h"

// A tile that does not fit in shared memory goes through it in chunks, one per round.

namespace weft::gpu {

/// The largest power of two up to `count` that is at most `limit`, or else 1.
inline int chunk_size(std::int64_t count, std::int64_t limit) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(limit, 1, count)));
}

/// The `size` consecutive positions that are handled in the round numbered `round`.
struct Chunk {
  /// The condition that the position is in this chunk. Empty if there is only one chunk.
  std::string holds(const Index& index) const {
    if (std::ssize(index) == bits_in(size)) return "";
    return fmt::format("{} == {}", to_expression({index.begin() + bits_in(size), index.end()}),
                       round);
  }
  std::string offset(const Index& index) const {
    return to_expression({index.begin(), index.begin() + bits_in(size)});
  }

  int size;
  std::string round;
};

}  // namespace weft::gpu
