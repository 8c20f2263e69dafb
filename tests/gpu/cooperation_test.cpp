// Tiles that are too large for shared memory, which go through it in rounds.

#include <weft/tile/math.h>
#include <weft/tile/shaping.h>
#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test {
namespace {

using tile::Value;

/// Small integers, so that sums are exact in any order.
Tensor integers(const Shape& shape, DType dtype) {
  manual_seed(1);
  return randint(-4, 5, shape).to(dtype);
}

testing::AssertionResult gives(const std::function<Value(const Value&)>& map, const Tensor& x,
                               const Tensor& expected) {
  const tile::Kernel kernel("map", [&](const tile::Out& out, const tile::In& in) {
    out.store({0, 0}, map(in.load({0, 0}, x.shape())));
  });
  const Device gpu("vulkan");
  const Tensor y = empty(expected.shape(), {.dtype = x.dtype(), .device = gpu});
  kernel.launch({1}, y, x.to(gpu));
  return matches(y.to(Device()), expected);
}

TEST(LargeTiles, AreTransposed) {
  const Tensor x = integers({128, 512}, DType::i64);
  EXPECT_TRUE(gives([](const Value& v) { return transpose(v); }, x, x.transpose(0, 1)));
}

TEST(LargeTiles, AreReducedAlongEitherAxis) {
  const Tensor x = integers({2048, 32}, DType::f32);
  EXPECT_TRUE(gives([](const Value& v) { return v * sum(v, 1) - sum(v, 0); }, x,
                    x * sum(x, 1).view({2048, 1}) - sum(x, 0)));
}

TEST(LargeTiles, AreScannedAlongEitherAxis) {
  const Tensor x = integers({4, 8192}, DType::f32);
  EXPECT_TRUE(
      gives([](const Value& v) { return cumsum(cumsum(v, 1), 0); }, x, cumsum(cumsum(x, 1), 0)));
}

TEST(LargeTiles, AreMultiplied) {
  const Tensor x = integers({32, 512}, DType::f32);
  EXPECT_TRUE(gives([](const Value& v) { return dot(v, transpose(v), 1); }, x,
                    matmul(x, x.transpose(0, 1)) + 1));
}

}  // namespace
}  // namespace weft::test
