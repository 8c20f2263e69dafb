// For scripts/fuzz. WEFT_FUZZ_TARGET names the target, whose seeds go to the folder of that name.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <weft/error.h>

#include "fuzz/targets.h"

namespace {

void (*parse)(const std::string&) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses these names.

/// Without a target, it lists them.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* wanted = std::getenv("WEFT_FUZZ_TARGET");
  for (const weft::test::FuzzTarget& target : weft::test::fuzz_targets()) {
    if (!wanted) std::cout << target.name << '\n';
    if (!wanted || target.name != wanted) continue;
    parse = target.parse;
    std::filesystem::create_directory(target.name);
    for (std::size_t i = 0; i < target.seeds.size(); ++i)
      std::ofstream(target.name + "/seed" + std::to_string(i)) << target.seeds[i];
  }
  if (wanted && !parse) std::cerr << "there is no target '" << wanted << "'\n";
  if (!parse) std::exit(wanted ? 2 : 0);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    parse(std::string(reinterpret_cast<const char*>(bytes), size));
  } catch (const weft::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right result.
  }
  return 0;
}

// NOLINTEND(readability-identifier-naming)
