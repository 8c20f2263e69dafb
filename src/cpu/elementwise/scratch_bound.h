#pragma once

#include <algorithm>
#include <cstdint>

#include <weft/threads.h>

#include "core/arithmetic.h"

namespace weft::cpu {

/// Scratch memory, as a number of blocks of one size.
struct ScratchBound {
  std::int64_t blocks;
  std::int64_t bytes;
};

/// The most scratch memory that an optimizer's elementwise kernel takes for this many elements: one
/// block for each thread that has work.
inline ScratchBound elementwise_scratch(std::int64_t elements) {
  constexpr std::int64_t bytes_per_element = 256;
  constexpr std::int64_t elements_per_thread = 256;
  return {std::min<std::int64_t>(ceil_div(elements, elements_per_thread), num_threads()),
          std::min(elements, elements_per_thread) * bytes_per_element};
}

}  // namespace weft::cpu
