#pragma once

// Kernels in a GPU vendor's own language, for a custom op's forward on that kind of device.

#include <weft/native/elementwise.h>
#include <weft/native/kernel.h>
#include <weft/native/launch_context.h>
