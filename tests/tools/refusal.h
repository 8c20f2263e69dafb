#pragma once

#include <gtest/gtest.h>

#include "support/run_program.h"

namespace weft::test {

/// Checks that the weft program failed with no output, and with one line that holds `phrase`.
inline void expect_refusal(const Outcome& outcome, std::string_view phrase) {
  const auto& [status, output, errors] = outcome;
  EXPECT_TRUE(status == 1 || status == 2) << status;
  EXPECT_EQ(output, "");
  EXPECT_TRUE(errors.starts_with("weft: ") && errors.find('\n') == errors.size() - 1 &&
              errors.find(phrase) != std::string::npos)
      << errors;
}

}  // namespace weft::test
