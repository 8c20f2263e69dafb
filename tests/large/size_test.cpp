#include <weft/ops.h>

#include "support/expect.h"

namespace weft::size_test {
namespace {

constexpr std::int64_t past_32_bits = (std::int64_t{1} << 31) + 8;

Tensor zeros_then_seven() {
  Tensor x = zeros({past_32_bits}, {.dtype = DType::u8});
  x(-1) = 7;
  return x;
}

TEST(Size, ReductionsReachPast32BitPositions) {
  const Tensor x = zeros_then_seven();
  EXPECT_EQ(sum(x).item(), 7);
  EXPECT_EQ(argmax(x).item<std::int64_t>(), past_32_bits - 1);
  EXPECT_TRUE(test::has_values(amax(x.view({-1, 4}), 0), {0, 0, 0, 7}));
}

TEST(Size, ElementwiseOpsCopiesAndIndicesReachPast32BitPositions) {
  const Tensor x = zeros_then_seven();
  EXPECT_EQ(sum(x + 1).item<std::int64_t>(), past_32_bits + 7);
  EXPECT_EQ(flip(x, 0)(0).item(), 7);
  EXPECT_EQ(x.view({8, -1}).transpose(0, 1).contiguous()(-1, -1).item(), 7);
  EXPECT_EQ(index_select(x, 0, tensor({past_32_bits - 1})).item(), 7);
}

}  // namespace
}  // namespace weft::size_test
