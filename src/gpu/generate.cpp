#include "gpu/generate.h"

#include "gpu/dialects/glsl.h"
#include "gpu/lowering/lower.h"

namespace weft::gpu {

GeneratedKernel generate(const tile::Function& function, const Capabilities& capabilities) {
  const ThreadProgram program = lower(function, capabilities);
  return {print_glsl(program, capabilities), program.threads, program.argument_words,
          program.arguments_are_inline, program.failures};
}

}  // namespace weft::gpu
