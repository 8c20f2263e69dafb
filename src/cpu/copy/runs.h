#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::cpu {

/// Evenly spaced runs of evenly spaced elements. Distances are in elements, and may be 0.
struct Runs {
  std::byte* first;
  std::int64_t stride;  ///< Within a run.
  std::int64_t pitch;   ///< From one run to the next.
};

/// Copies `count` runs of `length` elements of `size` bytes. The two sides must not overlap.
void copy_runs(const Runs& to, const Runs& from, std::int64_t count, std::int64_t length, int size);

}  // namespace weft::cpu
