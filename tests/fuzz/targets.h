#pragma once

#include <string>
#include <vector>

namespace weft::test {

/// A parser, and files that it accepts. Whatever the bytes, it returns or throws an `Error`.
struct FuzzTarget {
  std::string name;
  void (*parse)(const std::string& bytes);
  std::vector<std::string> seeds;
};

std::vector<FuzzTarget> fuzz_targets();

}  // namespace weft::test
