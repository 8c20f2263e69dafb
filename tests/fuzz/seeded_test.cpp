// A quick run of each fuzz target that is the same every time. scripts/fuzz runs them for longer.

#include <gtest/gtest.h>

#include <random>

#include <weft/error.h>

#include "fuzz/targets.h"

namespace weft::test::seeded_test {
namespace {

void mutate(std::string& bytes, std::mt19937& random) {
  if (bytes.empty()) return;
  const std::size_t place = random() % bytes.size();
  const std::size_t length = 1 + random() % 8;
  // clang-format off
  switch (random() % 6) {
    case 0: bytes[place] = static_cast<char>(random()); break;
    case 1: bytes[place] = static_cast<char>(bytes[place] + (length % 2 == 0 ? 1 : -1)); break;
    case 2: bytes.replace(place, length, length, '\xff'); break;
    case 3: bytes.replace(place, length, bytes.substr(random() % bytes.size(), length)); break;
    case 4: bytes.insert(place, bytes.substr(place, length)); break;
    default: bytes.erase(place, length);
  }
  // clang-format on
}

TEST(Fuzzing, ChangedFilesAreReadOrRefused) {
  for (const FuzzTarget& target : fuzz_targets()) {
    std::mt19937 random(1);
    int refused = 0;
    for (const std::string& seed : target.seeds) {
      ASSERT_NO_THROW(target.parse(seed)) << target.name;
      for (int round = 0; round < 400; ++round) {
        std::string bytes = seed;
        for (int changes = 0; changes <= round % 3; ++changes) mutate(bytes, random);
        try {
          target.parse(bytes);
        } catch (const Error&) {
          ++refused;
        }
      }
    }
    EXPECT_GT(refused, 0) << target.name;
  }
}

}  // namespace
}  // namespace weft::test::seeded_test
