#pragma once

// Files of tensors, and checkpoints of training runs.

#include <weft/io/checkpoint.h>
#include <weft/io/files.h>
#include <weft/io/gguf.h>
#include <weft/io/raw_file.h>
#include <weft/io/safetensors.h>
