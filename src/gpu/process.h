#pragma once

// A driver's threads and statics survive neither fork() nor exit(). These functions stop weft from
// calling drivers in a forked child, and late in the exit.

namespace weft::gpu {

/// Call it after loading a driver, so that weft stops before that driver's statics are destroyed.
void watch_process();

bool drivers_are_usable();

/// Call it before using a driver. It fails in a forked child, and late in the program's exit.
void enter_driver();

}  // namespace weft::gpu
