#include <weft/memory.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::allocator_test {
namespace {

using test::has_values;
using test::throws;

constexpr std::int64_t mebibyte = 1 << 20;

Tensor bytes(std::int64_t count) { return empty({count}, {.dtype = DType::u8}); }

class Allocator : public testing::Test {
 protected:
  void SetUp() override { memory::trim(); }
  void TearDown() override { memory::set_budget(std::nullopt); }

  std::int64_t base_ = memory::statistics().live_bytes;
};

TEST_F(Allocator, CountsLiveAndPeakBytes) {
  memory::reset_peak();
  {
    const Tensor small = bytes(100);
    const Tensor large = bytes(mebibyte);
    const Tensor view = large.narrow(0, 5, 5);
    EXPECT_EQ(memory::statistics().live_bytes, base_ + mebibyte + 100);
  }
  EXPECT_EQ(memory::statistics().live_bytes, base_);
  EXPECT_EQ(memory::statistics().peak_bytes, base_ + mebibyte + 100);
}

TEST_F(Allocator, ReusesFreedBlocksUntilTrimmed) {
  const void* first = bytes(4 * mebibyte).data_ptr();
  EXPECT_EQ(memory::statistics().cached_bytes, 4 * mebibyte);
  EXPECT_EQ(bytes(4 * mebibyte - 100).data_ptr(), first);
  memory::trim();
  EXPECT_EQ(memory::statistics().cached_bytes, 0);
}

TEST_F(Allocator, BoundsItsCacheWhenSizesKeepChanging) {
  memory::reset_peak();
  for (std::int64_t size = mebibyte; size <= 64 * mebibyte; size += size / 16) bytes(size);
  EXPECT_LE(memory::statistics().cached_bytes, 2 * (base_ + 64 * mebibyte));
}

TEST_F(Allocator, EvictsTheBlocksThatWereFreedLongestAgo) {
  // The sizes are distinct powers of two, so the cached bytes tell which blocks are left.
  for (const std::int64_t size : {4, 1, 8, 2, 4}) bytes(size * mebibyte);
  for (const std::int64_t left : {8 + 2 + 4, 2 + 4, 4, 0}) {
    memory::set_budget(base_ + memory::statistics().cached_bytes - 1);
    EXPECT_EQ(memory::statistics().cached_bytes, left * mebibyte);
  }
}

TEST_F(Allocator, ReusesTheNewestBlockOfASizeAndEvictsTheOldest) {
  std::vector<Tensor> blocks = {bytes(mebibyte), bytes(mebibyte), bytes(mebibyte)};
  const void* second = blocks[1].data_ptr();
  const void* third = blocks[2].data_ptr();
  for (Tensor& block : blocks) block = Tensor();
  memory::set_budget(base_ + 2 * mebibyte);
  const Tensor held = bytes(mebibyte);
  EXPECT_EQ(held.data_ptr(), third);
  EXPECT_EQ(bytes(mebibyte).data_ptr(), second);
}

TEST_F(Allocator, EmptiesItsCacheWhenTheBudgetIsBelowWhatIsLive) {
  const Tensor held = bytes(mebibyte);
  bytes(mebibyte);
  memory::set_budget(0);
  EXPECT_EQ(memory::statistics().cached_bytes, 0);
}

TEST_F(Allocator, AlignsEveryBlock) {
  for (const std::int64_t size : {0, 1, 63, 1000, 65536, 65537, 3 << 20}) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(bytes(size).data_ptr()) % 64, 0U) << size;
  }
}

TEST_F(Allocator, RefusesToPassTheBudgetAndWorksAfterwards) {
  memory::set_budget(base_ + mebibyte);
  const Tensor x = ones({mebibyte / 6});
  EXPECT_TRUE(throws([&] { x.clone(); }, ErrorKind::out_of_memory, {"clone: ", "budget"}));
  EXPECT_TRUE(has_values(x.narrow(0, 0, 2) + 1, {2, 2}));
}

TEST_F(Allocator, RefusesImpossibleSizesAndWorksAfterwards) {
  EXPECT_TRUE(throws([] { bytes(std::int64_t{1} << 60); }, ErrorKind::out_of_memory, {"empty: "}));
  EXPECT_TRUE(
      throws([] { zeros({std::int64_t{1} << 62}); }, ErrorKind::out_of_memory, {"zeros: "}));
  const Tensor vast = ones({1}).expand({std::int64_t{1} << 50});
  EXPECT_TRUE(throws([&] { vast.clone(); }, ErrorKind::out_of_memory, {"clone: "}));
  EXPECT_TRUE(throws([&] { vast.to_vector<float>(); }, ErrorKind::out_of_memory, {"to_vector: "}));
  EXPECT_EQ(memory::statistics().live_bytes, base_ + 4);
  EXPECT_TRUE(has_values(ones({2}) + 1, {2, 2}));
}

}  // namespace
}  // namespace weft::allocator_test
