#pragma once

#include <string>
#include <string_view>

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// All that the dialects' statements differ in.
struct Syntax {
  std::string_view unroll;     ///< Before a loop.
  std::string_view no_unroll;  ///< Likewise.
  std::string_view shared_barrier;
  std::string_view full_barrier;
};

/// The inside of a function.
std::string print(const Statements& body, const Syntax& syntax);

}  // namespace weft::gpu
