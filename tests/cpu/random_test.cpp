#include "cpu/random/random.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace weft::cpu::random_test {
namespace {

using Block = std::array<std::uint32_t, 4>;

Block block_at(Draw draw, std::uint64_t position) {
  Block words{};
  philox(words.data(), draw, position, 1);
  return words;
}

// The known answers that come with Random123, the authors' implementation.
TEST(Philox, GivesThePublishedAnswers) {
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  EXPECT_EQ(block_at({0, 0}, 0), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(block_at({ones, ones}, ones), (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(block_at({0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88),
            (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Philox, EveryLaneGivesItsOwnBlockAcrossACarry) {
  constexpr std::int64_t count = 37;
  constexpr std::uint64_t first = 0xFFFFFFF5;
  std::vector<std::uint32_t> words(4 * count);
  philox(words.data(), {12, 34}, first, count);
  for (std::int64_t i = 0; i < count; ++i) {
    EXPECT_EQ((Block{words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]}),
              block_at({12, 34}, first + i));
  }
}

}  // namespace
}  // namespace weft::cpu::random_test
