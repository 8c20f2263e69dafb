#pragma once

#include <string>
#include <string_view>

#include "gpu/lowering/thread_program.h"

namespace weft::gpu {

/// The only parts of statements that differ between dialects.
struct Syntax {
  std::string_view unroll;     ///< Before a loop.
  std::string_view no_unroll;  ///< Likewise.
  std::string_view shared_barrier;
  std::string_view full_barrier;
};

/// Prints the statements as the body of a function, without its braces.
std::string print(const Statements& body, const Syntax& syntax);

}  // namespace weft::gpu
