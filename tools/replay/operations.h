#pragma once

#include <cstddef>
#include <string_view>

#include <weft/tensor.h>

#include "arguments.h"

namespace replay {

/// What a step's `op` stands for: one call of weft's public API.
struct Operation {
  std::string_view name;
  std::size_t argument_count = 0;
  weft::Tensors (*call)(const Arguments&) = nullptr;
};

/// Null if there is none of this name.
const Operation* find_operation(std::string_view name);

}  // namespace replay
