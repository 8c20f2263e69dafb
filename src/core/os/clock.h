#pragma once

#include <chrono>

namespace weft::os {

/// A steady clock that may be a few milliseconds behind, and is quicker to read than the
/// standard's.
std::chrono::nanoseconds coarse_time();

}  // namespace weft::os
