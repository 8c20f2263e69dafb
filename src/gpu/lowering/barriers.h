#pragma once

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// Puts a barrier wherever an access could otherwise race with an earlier one of another thread.
void place_barriers(Statements& body);

}  // namespace weft::gpu
