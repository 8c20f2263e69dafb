#pragma once

// The tile language: kernels that are written once, and run on every device.

#include <weft/tile/builder.h>
#include <weft/tile/control.h>
#include <weft/tile/kernel.h>
#include <weft/tile/math.h>
#include <weft/tile/memory.h>
#include <weft/tile/shaping.h>
#include <weft/tile/value.h>
