#include <cmath>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::scan_test {
namespace {

TEST(Cumsum, MatchesARunningSumAlongEveryAxis) {
  manual_seed(1);
  for (const Shape& shape : {Shape{3, 21, 1031}, Shape{5, 1, 3}, Shape{2, 0, 3}}) {
    for (const DType dtype : {DType::f32, DType::f64, DType::i8}) {
      // Eighths add up exactly, in any order.
      const Tensor x = (round(randn(shape) * 240) / 8).to(dtype);
      for (int axis = 0; axis < 3; ++axis) {
        std::vector<double> sums = x.to_vector<double>();
        const std::int64_t step = x.stride(axis);
        for (std::int64_t i = 0; i < x.numel(); ++i) {
          if (i / step % shape[axis] > 0) sums[i] += sums[i - step];
        }
        EXPECT_TRUE(has_values(cumsum(x, axis), sums)) << to_string(x.spec()) << " along " << axis;
      }
    }
  }
}

TEST(Cumsum, DoesNotDriftOverALongAxis) {
  // A plain f32 loop is off by one percent here.
  const Tensor x = full({1000000, 2}, 0.1F);
  EXPECT_NEAR(cumsum(x, 0)(-1, 0).item(), 1e5, 0.1);
  EXPECT_NEAR(cumsum(x.flatten(), 0)(-1).item(), 2e5, 0.2);
  EXPECT_EQ(cumsum(ones({4096}, {.dtype = DType::bf16}), 0)(-1).item(), 4096);
}

TEST(Cumsum, NeverFallsWhenNoTermIsNegative) {
  const Tensor sums = cumsum(relu(randn({200, 1003}, {.generator = Generator(1)})), 1);
  EXPECT_TRUE(all(sums(ellipsis, Slice{1}) >= sums(ellipsis, Slice{.stop = -1})).item<bool>());
}

TEST(Cumsum, KeepsAnInfinityFromTheElementsBeforeIt) {
  const Tensor x = tensor({1.0F, 1.0F, INFINITY, 1.0F, 1.0F, -INFINITY, 1.0F, 1.0F, 1.0F});
  EXPECT_TRUE(has_values(cumsum(x, 0), {1, 2, INFINITY, INFINITY, INFINITY, NAN, NAN, NAN, NAN}));
}

TEST(Cumsum, GivesI64ForIntegersAndBool) {
  EXPECT_TRUE(matches(cumsum(tensor({true, false, true}), 0), tensor({1, 1, 2})));
  EXPECT_EQ(cumsum(tensor({INT64_MAX, 1}), 0)(1).item<std::int64_t>(), INT64_MIN);
}

TEST(Cumsum, HasTheReversedSumAsItsGradient) {
  const Tensor x = zeros({3}, {.requires_grad = true});
  EXPECT_TRUE(has_values(backward(sum(cumsum(x, 0) * tensor({1.0, 2.0, 4.0})))[x], {7, 6, 4}));
  const Tensor single = zeros({}, {.requires_grad = true});
  EXPECT_TRUE(matches(backward(cumsum(single, -1))[single], tensor(1.0)));
}

}  // namespace
}  // namespace weft::test::scan_test
