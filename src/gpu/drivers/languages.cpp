#include "gpu/drivers/languages.h"

#include <array>

#include "core/fail.h"

namespace weft {

std::string_view to_string(Language language) {
  constexpr std::array names = {"CUDA C++", "CUDA Tile C++", "PTX", "HIP", "MSL", "GLSL", "SPIR-V"};
  const auto position = static_cast<std::size_t>(language);
  return position < names.size() ? names[position] : "an unknown language";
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
