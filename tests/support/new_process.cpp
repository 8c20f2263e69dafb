#include "support/new_process.h"

#include <cstdlib>
#include <filesystem>

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace weft::test {

int rerun_in_new_process(const std::string& message) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string command = fmt::format(
      "WEFT_TEST_MESSAGE='{}' {} '{}' --gtest_filter={}.{} --gtest_brief=1", message, WEFT_EMULATOR,
      std::filesystem::canonical("/proc/self/exe").string(), test.test_suite_name(), test.name());
  return std::system(command.c_str());
}

const char* message_from_first_process() { return std::getenv("WEFT_TEST_MESSAGE"); }

bool is_emulated() { return WEFT_EMULATOR[0] != '\0'; }

}  // namespace weft::test
