#pragma once

// Files of tensors.

#include <weft/io/safetensors.h>
