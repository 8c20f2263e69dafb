#include "core/spare_blocks.h"

#include <algorithm>
#include <thread>
#include <vector>

#include <weft/memory.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::spare_blocks_test {
namespace {

TEST(SpareBlocks, HoldAllTheBytesOfEachSizeThatSharesThem) {
  constexpr std::size_t past_largest = (SpareBlocks::size_count + 1) * SpareBlocks::step;
  for (std::size_t bytes = 1; bytes <= past_largest; ++bytes) {
    std::vector<char*> blocks(2 * std::size_t{SpareBlocks::most_spares});
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      blocks[i] = static_cast<char*>(SpareBlocks::take(bytes));
      std::fill_n(blocks[i], bytes, static_cast<char>(i));
    }
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(std::count(blocks[i], blocks[i] + bytes, static_cast<char>(i)), bytes);
      SpareBlocks::put(blocks[i], bytes);
    }
  }
}

TEST(SpareBlocks, TensorsMayOutliveTheSparesOfTheirThread) {
  const std::int64_t before = memory::statistics().live_bytes;
  Tensor handed_over;
  std::thread([&] {
    // It is made before the thread's first spare, so it is destroyed after the last.
    static thread_local Tensor late;
    for (int i = 0; i < 100; ++i) late = full({3}, i) + 1;
    handed_over = late * 2;
  }).join();
  EXPECT_TRUE(test::has_values(handed_over, {200, 200, 200}));
  handed_over = {};
  EXPECT_EQ(memory::statistics().live_bytes, before);
}

}  // namespace
}  // namespace weft::spare_blocks_test
