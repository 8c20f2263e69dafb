#pragma once

#include <algorithm>
#include <cstdint>

#include <weft/threads.h>

namespace weft::cpu {

/// Adds `parts` arrays of `size` elements, which lie one after the other, into the first. They are
/// added in order, so the total does not depend on which threads made them.
template <class T>
void add_partial_sums(T* sums, int64_t parts, int64_t size) {
  constexpr int64_t least_additions = 16 << 10;
  constexpr int64_t least_run = 256;
  if (parts < 2) return;
  parallel_for(size, std::max(least_run, least_additions / parts), [=](int64_t begin, int64_t end) {
    for (int64_t part = 1; part < parts; ++part) {
      const T* terms = sums + part * size;
      for (int64_t i = begin; i < end; ++i) sums[i] += terms[i];
    }
  });
}

}  // namespace weft::cpu
