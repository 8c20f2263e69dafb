#include "gpu/drivers/languages.h"

#include "core/fail.h"

namespace weft {

std::string_view to_string(Language language) {
  // clang-format off
  switch (language) {
    case Language::cuda: return "CUDA C++";
    case Language::cuda_tile: return "CUDA Tile C++";
    case Language::ptx: return "PTX";
    case Language::hip: return "HIP";
    case Language::msl: return "MSL";
    case Language::glsl: return "GLSL";
    case Language::spirv: return "SPIR-V";
  }
  // clang-format on
  return "an unknown language";
}

namespace gpu {

void require_language(const KernelSource& source, std::initializer_list<Language> accepted) {
  std::string list;
  for (const Language language : accepted) {
    if (language == source.language) return;
    list.append(list.empty() ? "" : " or ").append(to_string(language));
  }
  fail(ErrorKind::unsupported, "the device takes {}, got {}", list, to_string(source.language));
}

void require_no_options(const KernelSource& source) {
  if (source.options.empty()) return;
  fail(ErrorKind::argument, "{} takes no options, got {}", to_string(source.language),
       source.options.front());
}

}  // namespace gpu
}  // namespace weft
