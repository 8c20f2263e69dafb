// The table is held against the public headers, so that an op cannot be added without a row.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "table/table.h"

namespace weft::test::coverage_test {
namespace {

/// Adds the names of the functions in a header that return tensors.
void collect_functions(const std::filesystem::path& header, std::set<std::string>& names) {
  std::ifstream file(header);
  for (std::string line; std::getline(file, line);) {
    std::string type;
    std::string rest;
    std::istringstream words(line);
    words >> type;
    if (type == "[[nodiscard]]") words >> type;
    words >> rest;
    const std::size_t parenthesis = rest.find('(');
    if ((type == "Tensor" || type == "Tensors" || type == "ValuesAndIndices") &&
        parenthesis != std::string::npos) {
      names.insert(rest.substr(0, parenthesis));
    }
  }
}

TEST(Table, HasARowForEveryPublicOp) {
  const std::filesystem::path headers = WEFT_SOURCE_DIR "/include/weft";
  std::set<std::string> missing;
  collect_functions(headers / "tensor.h", missing);
  collect_functions(headers / "index.h", missing);
  for (const auto& entry : std::filesystem::directory_iterator(headers / "ops")) {
    collect_functions(entry.path(), missing);
  }
  ASSERT_TRUE(missing.contains("reshape") && missing.contains("conv2d"));

  for (const char* no_op : {"copy_from_host", "get_state", "readable", "requires_grad_"}) {
    missing.erase(no_op);
  }
  for (const Row& row : table()) {
    if (!row.is_variant()) missing.erase(row.name);
  }
  EXPECT_EQ(missing, std::set<std::string>());
}

}  // namespace
}  // namespace weft::test::coverage_test
