#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "core/fail.h"
#include "gpu/lowering/layout.h"

// Passing a tile through shared memory in parts.

namespace weft::gpu {

/// The largest power of two up to `count` that is at most `limit`, or else 1.
inline int fitting(std::int64_t count, std::int64_t limit) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(limit, 1, count)));
}

/// Positions that are handled `size` at a time, in one round after another.
struct Window {
  /// Empty if there is a single round.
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
