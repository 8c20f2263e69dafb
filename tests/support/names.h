#pragma once

#include <string>
#include <vector>

#include <weft/state_dict.h>

namespace weft::test {

using Names = std::vector<std::string>;

inline Names names_of(const StateDict& tensors) {
  Names names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  return names;
}

}  // namespace weft::test
