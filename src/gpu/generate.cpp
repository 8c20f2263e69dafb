#include "gpu/generate.h"

#include "gpu/dialects/cpp_family.h"
#include "gpu/dialects/cuda.h"
#include "gpu/dialects/glsl.h"
#include "gpu/dialects/msl.h"
#include "gpu/lowering/lower.h"

namespace weft::gpu {
namespace {

KernelSource print_in_dialect(const ThreadProgram& program, const Capabilities& capabilities) {
  switch (capabilities.dialect) {
    case Dialect::cuda:
      return print_cuda(program);
    case Dialect::hip:
      return print_hip(program);
    case Dialect::msl:
      return print_msl(program);
    default:
      return {Language::glsl, print_glsl(program, capabilities)};
  }
}

}  // namespace

Capabilities common_capabilities(Dialect dialect) {
  Capabilities common = {.dialect = dialect, .f64 = dialect != Dialect::msl, .atomic_i64 = true};
  if (dialect == Dialect::glsl) return common;
  common.atomic_add_f32 = true;
  common.atomic_add_f64 = common.f64;
  common.wide_accesses = true;
  common.tensor_cores = dialect == Dialect::cuda;
  common.warp_size = 32;
  common.max_threads_per_block = 1024;
  common.shared_memory_bytes = std::int64_t{32} << 10;
  common.inline_argument_bytes = 4096;
  return common;
}

GeneratedKernel generate(const tile::Function& function, const Capabilities& capabilities) {
  const ThreadProgram program = lower(function, capabilities);
  return {.source = print_in_dialect(program, capabilities),
          .entry = std::string(capabilities.dialect == Dialect::glsl ? "main" : cpp_entry),
          .threads_per_block = program.threads,
          .argument_words = program.argument_words,
          .arguments_are_inline = program.arguments_are_inline,
          .failures = program.failures};
}

}  // namespace weft::gpu
