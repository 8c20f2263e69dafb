#pragma once

#include <weft/os.h>

namespace weft {

/// Every format is saved through it.
using os::AtomicFile;

}  // namespace weft
