#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::exposed_memory_test {
namespace {

TEST(ExposedMemory, GivesTheGradientOfTheValuesThatTheForwardPassRead) {
  for (const bool compiles : {false, true}) {
    std::vector<float> values = {0, 1, 2, 3, 4, 5};
    const Tensor lent = from_blob(values.data(), {6});
    const Tensor captured = ones({3});
    auto* const pointer = captured.data<float>();
    const Tensor weight = ones({3}, {.requires_grad = true});
    const auto loss = [&](const Tensor& x) { return sum(weight * x + weight * captured); };
    const auto planned = compile(loss);

    Tensors losses;
    for (const Tensor& x :
         Tensors{lent(Slice{2, 5}), lent(Slice{1, {}, 2}), lent(4).expand({2, 3})}) {
      losses.push_back(compiles ? planned(x) : loss(x));
    }
    std::ranges::fill(values, 9);
    pointer[1] = 7;
    losses.push_back(compiles ? planned(lent(Slice{2, 5})) : loss(lent(Slice{2, 5})));
    EXPECT_TRUE(has_values(backward(losses[0])[weight], {3, 4, 5}));
    EXPECT_TRUE(has_values(backward(losses[1])[weight], {2, 4, 6}));
    EXPECT_TRUE(has_values(backward(losses[2])[weight], {10, 10, 10}));
    EXPECT_TRUE(has_values(backward(losses[3])[weight], {10, 16, 10}));
  }
}

TEST(ExposedMemory, MayBeReadButNotWrittenIfItWasSavedFirst) {
  const Tensor weight = ones({2}, {.requires_grad = true});
  const Tensor x = tensor({3.F, 4.F});
  const Tensor first = sum(weight * x);
  const Tensor second = sum(weight * x);
  auto* const pointer = x.data<float>();
  EXPECT_TRUE(has_values(backward(first)[weight], {3, 4}));
  pointer[1] = 7;
  EXPECT_TRUE(throws([&] { backward(second); }, ErrorKind::autograd, {"changed in place"}));
}

TEST(ExposedMemory, HasSecondDerivatives) {
  std::vector<float> values = {1, 2};
  const Tensor x = from_blob(values.data(), {2}).requires_grad_();
  const Tensor cubes = sum(x * x.view({2}) * x);
  values[0] = 9;
  const Tensor slope = grad({cubes}, {x}, {.create_graph = true})[0];
  EXPECT_TRUE(has_values(slope, {3, 12}));
  EXPECT_TRUE(has_values(backward(sum(slope))[x], {6, 12}));
}

TEST(ExposedMemory, IsCopiedOnceHoweverOftenItIsSaved) {
  std::vector<float> values(std::size_t{128} * 128);
  const Tensor weight = from_blob(values.data(), {128, 128});
  const std::int64_t before = memory::statistics().live_bytes;
  Tensor state = ones({1, 128}, {.requires_grad = true});
  for (int step = 0; step < 20; ++step) state = matmul(state, weight);
  EXPECT_LT(memory::statistics().live_bytes - before, 2 * weight.numel() * 4);
  state = Tensor();
  EXPECT_EQ(memory::statistics().live_bytes, before);
}

}  // namespace
}  // namespace weft::test::exposed_memory_test
