#pragma once

// What programs around weft need from the operating system, and the standard library lacks.

#include <cstdint>

#pragma GCC visibility push(default)

namespace weft::os {

/// A child of fork() has another than its parent.
std::int64_t process_id();

}  // namespace weft::os

#pragma GCC visibility pop
