#include <weft/ops.h>

#include "support/expect.h"

namespace weft::test::loss_test {
namespace {

TEST(Losses, RefuseATargetThatWouldEnlargeTheInput) {
  using In = const Tensor&;
  const std::vector<std::function<Tensor(In, In)>> losses = {
      [](In x, In y) { return mse_loss(x, y); }, [](In x, In y) { return l1_loss(x, y); },
      [](In x, In y) { return huber_loss(x, y); },
      [](In x, In y) { return binary_cross_entropy_with_logits(x, y); },
      [](In x, In y) { return cross_entropy(x, y); }};
  for (const auto& loss : losses) {
    EXPECT_TRUE(throws([&] { loss(ones({8, 1}), ones({8})); }, ErrorKind::shape, {"[8, 1]"}));
    EXPECT_TRUE(throws([&] { loss(ones({8}), ones({8, 1})); }, ErrorKind::shape, {"[8, 1]"}));
    EXPECT_TRUE(throws([&] { loss(ones({1}), ones({8})); }, ErrorKind::shape, {"[8]"}));
  }
}

TEST(Losses, TakeATargetThatBroadcastsToTheInput) {
  EXPECT_EQ(mse_loss(zeros({3, 2}), tensor({1.0, 3.0})).item(), 5);
  EXPECT_EQ(l1_loss(zeros({}), tensor({2.0})).item(), 2);
}

}  // namespace
}  // namespace weft::test::loss_test
