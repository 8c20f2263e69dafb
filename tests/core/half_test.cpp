#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include <weft/half.h>

namespace weft::half_test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

template <class T>
float from_bits(unsigned bits) {
  T value;
  value.bits = static_cast<decltype(value.bits)>(bits);
  return value;
}

/// Every value survives a round trip, and what lies between two goes to the nearer, or the even.
template <class T>
void expect_nearest_even(unsigned largest) {
  for (unsigned bits = 0; bits < largest; ++bits) {
    const float low = from_bits<T>(bits);
    const float middle = low + (from_bits<T>(bits + 1) - low) / 2;
    ASSERT_EQ(T(low).bits, bits);
    ASSERT_EQ(float{T(-low)}, -low);
    ASSERT_EQ(T(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(T(middle).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, infinity)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(float{T(std::nanf(""))}));
}

TEST(NarrowFloats, RoundToNearestEven) {
  expect_nearest_even<Half>(0x7BFF);
  expect_nearest_even<BFloat16>(0x7F7F);
  expect_nearest_even<Float8>(0x7E);
}

TEST(NarrowFloats, HaveTheValuesOfTheirStandards) {
  EXPECT_EQ(from_bits<Half>(0x3C00), 1);
  EXPECT_EQ(from_bits<Half>(0x0001), 0x1p-24F);
  EXPECT_EQ(from_bits<Half>(0x7BFF), 65504);
  EXPECT_EQ(from_bits<BFloat16>(0xC040), -3);
  EXPECT_EQ(from_bits<Float8>(0x38), 1);
  EXPECT_EQ(from_bits<Float8>(0x01), 0x1p-9F);
  EXPECT_EQ(from_bits<Float8>(0x7E), 448);
}

TEST(NarrowFloats, OverflowToInfinityOrForF8ToNan) {
  EXPECT_EQ(float{Half(65519.0F)}, 65504);
  EXPECT_EQ(float{Half(65520.0F)}, infinity);
  EXPECT_EQ(float{Half(-infinity)}, -infinity);
  EXPECT_EQ(float{BFloat16(std::numeric_limits<float>::max())}, infinity);
  EXPECT_EQ(float{Float8(464.0F)}, 448);
  EXPECT_TRUE(std::isnan(float{Float8(465.0F)}));
  EXPECT_TRUE(std::isnan(float{Float8(infinity)}));
}

}  // namespace
}  // namespace weft::half_test
