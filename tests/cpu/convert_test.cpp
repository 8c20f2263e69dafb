#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include <weft/ops.h>

#include "support/expect.h"

namespace weft::convert_test {
namespace {

using test::has_values;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The scalar conversions are tested on their own, so here they are the reference.
template <class Narrow>
void expect_vectors_match_scalars() {
  std::vector<Narrow> all(1 << 16);
  std::vector<float> wide;
  std::vector<double> widened;
  for (std::uint32_t bits = 0; bits < all.size(); ++bits) {
    all[bits].bits = static_cast<std::uint16_t>(bits);
    widened.push_back(all[bits]);
    // These include ties for both formats, and their neighbours.
    for (const std::uint32_t low : {0, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001}) {
      wide.push_back(std::bit_cast<float>(bits << 16 | low));
    }
  }
  EXPECT_TRUE(has_values(tensor(all).to(DType::f32), widened));

  const std::vector<Narrow> narrowed = tensor(wide).template to_vector<Narrow>();
  for (std::size_t i = 0; i < wide.size(); ++i) {
    if (std::isnan(wide[i])) {
      ASSERT_TRUE(std::isnan(float{narrowed[i]}));
    } else {
      ASSERT_EQ(narrowed[i].bits, Narrow(wide[i]).bits) << std::hexfloat << wide[i];
    }
  }
}

TEST(Convert, F16IsExactOnEveryBitPattern) { expect_vectors_match_scalars<Half>(); }

TEST(Convert, Bf16IsExactOnEveryBitPattern) { expect_vectors_match_scalars<BFloat16>(); }

TEST(Convert, EveryPairOfDtypesKeepsSmallIntegers) {
  std::vector<double> values(1500);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 13);
  for (const DType from : all_dtypes) {
    if (from == DType::boolean) continue;
    const Tensor source = tensor(values).to(from);
    for (const DType to : all_dtypes) {
      if (to == DType::boolean) continue;
      EXPECT_TRUE(has_values(source.to(to), values)) << from << " to " << to;
    }
    EXPECT_EQ(sum(source.to(DType::boolean)).item(), 1500 - 116);
  }
}

TEST(Convert, FloatsTruncateAndSaturateToIntegers) {
  const Tensor x = tensor({-1.9, 2.9, NAN, infinity, -1e30});
  EXPECT_TRUE(has_values(x.to(DType::i32), {-1, 2, 0, 0x1p31 - 1, -0x1p31}));
  EXPECT_TRUE(has_values(x.to(DType::i64), {-1, 2, 0, 0x1p63, -0x1p63}));
  EXPECT_TRUE(has_values(tensor({3e9}).to(DType::u32), {3e9}));
  EXPECT_TRUE(has_values(tensor({257, -1}).to(DType::u8), {1, 255}));
}

TEST(Convert, LargeFloatsAmongSmallOnesKeepTheirValue) {
  for (const double large : {0x1p31 - 128, 0x1p31, -0x1p31, -0x1p31 - 256, 0x1p40}) {
    const Tensor x = full({50}, -2.5);
    x(21) = large;
    std::vector<double> expected(50, -2);
    expected[21] = large;
    EXPECT_TRUE(has_values(x.to(DType::i64), expected));
  }
}

TEST(Convert, AnyNonzeroByteIsTrue) {
  std::uint8_t bytes[] = {0, 2, 255, 1};
  const Tensor mask = from_blob(bytes, DType::boolean, {4});
  EXPECT_TRUE(has_values(mask, {0, 1, 1, 1}));
  EXPECT_TRUE(has_values(mask & ones_like(mask), {0, 1, 1, 1}));
  EXPECT_TRUE(has_values(~mask, {1, 0, 0, 0}));
  EXPECT_EQ(sum(mask).item(), 3);
  EXPECT_EQ(argmax(mask).item(), 1);
  EXPECT_TRUE(any(mask).item<bool>());
  EXPECT_EQ(int{mask(1).item<bool>()}, 1);
}

}  // namespace
}  // namespace weft::convert_test
