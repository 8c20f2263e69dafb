#include <pthread.h>

#include <cmath>
#include <thread>

#include <weft/autograd.h>
#include <weft/memory.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::backward_test {
namespace {

using test::has_values;
using test::throws;

Tensor leaf(const NestedList& values) {
  return tensor(values, {.dtype = DType::f64, .requires_grad = true});
}

TEST(Backward, GivesAGradientForEachLeafThatTheLossDependsOn) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf(3);
  const Tensor unused = leaf(0);
  const Gradients grads = backward(sum(a * a * b + a));
  EXPECT_EQ(grads.size(), 2U);
  EXPECT_TRUE(has_values(grads[a], {7, 13}));
  EXPECT_TRUE(has_values(grads[b], {5}));
  EXPECT_FALSE(grads[a].requires_grad());
  EXPECT_TRUE(throws([&] { grads[unused]; }, ErrorKind::autograd, {"depends on"}));
}

TEST(Backward, GivesZeroThroughAFlatFunctionAndOneForTheLossItself) {
  const Tensor x = leaf(1.5);
  EXPECT_TRUE(has_values(backward(floor(exp(x)))[x], {0}));
  EXPECT_TRUE(has_values(backward(x)[x], {1}));
}

TEST(Backward, GivesGradientsThatCanBeWrittenApart) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Gradients grads = backward(sum(square(a + b)));
  grads[a].zero_();
  EXPECT_TRUE(has_values(grads[b], {8, 12}));
  EXPECT_TRUE(has_values(backward(sum(a))[a].add_(1), {2, 2}));
}

TEST(Backward, RefusesALossThatIsUntrackedOrNotOneElement) {
  EXPECT_TRUE(throws([] { backward(ones({})); }, ErrorKind::autograd, {"backward: ", "tracked"}));
  EXPECT_TRUE(throws([] { backward(leaf({1, 2})); }, ErrorKind::shape, {"one element"}));
}

TEST(Backward, FreesSavedTensorsUnlessAskedToKeepThem) {
  const Tensor x = ones({1000}, {.requires_grad = true});
  const std::int64_t before = memory::statistics().live_bytes;
  const Tensor loss = sum(exp(sin(x)));
  backward(loss, {.retain_graph = true});
  backward(loss);
  EXPECT_EQ(memory::statistics().live_bytes, before + 4);
  EXPECT_TRUE(throws([&] { backward(loss); }, ErrorKind::autograd, {"exp", "retain_graph"}));
}

TEST(Backward, RefusesASavedTensorThatHasChanged) {
  const Tensor x = leaf({1, 2});
  const Tensor factor = ones({2}, {DType::f64});
  const Tensor product = sum(x * factor);
  const Tensor total = sum(x + factor);
  factor(0) = 5;
  EXPECT_TRUE(throws([&] { backward(product); }, ErrorKind::autograd, {"mul saved", "in place"}));
  EXPECT_TRUE(has_values(backward(total)[x], {1, 1}));

  const Tensor y = exp(x);
  y.detach().span<double>()[0] = 0;
  EXPECT_TRUE(throws([&] { backward(sum(y)); }, ErrorKind::autograd, {"exp saved"}));

  const Tensor target = zeros({2}, {DType::f64});
  const Tensor loss = binary_cross_entropy_with_logits(x, target);
  target.fill_(1);
  EXPECT_TRUE(
      throws([&] { backward(loss); }, ErrorKind::autograd, {"binary_cross_entropy_with_logits"}));
}

TEST(Backward, HandlesAVeryLongChainOnASmallStack) {
  const auto body = [](void* /*argument*/) -> void* {
    const Tensor x = leaf(0);
    for (const bool differentiate : {false, true}) {
      Tensor y = x;
      for (int i = 0; i < 300000; ++i) y = y + 1;
      EXPECT_EQ(y.item(), 300000);
      if (differentiate) {
        EXPECT_EQ(backward(y)[x].item(), 1);
      }
    }
    // Here the saved tensors own the earlier nodes as well.
    Tensor y = x;
    for (int i = 0; i < 30000; ++i) y = sin(y);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 512 << 10);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, body, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Backward, LeavesNothingBehindWhenResultsAreDropped) {
  const Tensor weight = randn({8, 8}, {.requires_grad = true});
  const std::int64_t before = memory::statistics().live_bytes;
  for (int i = 0; i < 10000; ++i) softmax(tanh(matmul(weight, weight)), 1);
  backward(sum(exp(weight)), {.create_graph = true});
  EXPECT_EQ(memory::statistics().live_bytes, before);
}

TEST(Backward, GivesEachThreadItsOwnExactGradients) {
  const Tensor shared = leaf({1, 2, 3});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      const Tensor weight = leaf({id, id, id});
      for (int step = 0; step < 200; ++step) {
        const Gradients grads = backward(sum(weight * shared));
        const double s = step;
        ASSERT_TRUE(has_values(grads[shared], {id - s, id - 2 * s, id - 3 * s}));
        const NoGrad no_grad;
        weight -= grads[weight];
      }
    });
  }
}

TEST(NoGrad, StopsTrackingOnItsOwnThreadOnly) {
  const Tensor x = leaf(1);
  {
    const NoGrad no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
    const GradMode again(true);
    EXPECT_TRUE((x * 2).requires_grad());
  }
  EXPECT_TRUE(is_grad_enabled());
}

TEST(Grad, ReachesInnerTensorsAndTakesSeeds) {
  const Tensor x = leaf({1, 2});
  const Tensor inner = x * 3;
  const Tensors grads = grad({square(inner), x}, {inner, x, x},
                             {.grad_outputs = {leaf({1, 10}).detach(), leaf({100, 100}).detach()}});
  EXPECT_TRUE(has_values(grads[0], {6, 120}));
  EXPECT_TRUE(has_values(grads[1], {118, 460}));
  EXPECT_TRUE(has_values(grads[2], {118, 460}));
}

TEST(Grad, TreatsUnusedInputsAsAsked) {
  const Tensor x = leaf({1, 2});
  const Tensors halves = x.chunk(2);
  const Tensor y = halves[0] * 2;
  EXPECT_TRUE(throws([&] { grad({y}, {halves[1]}); }, ErrorKind::autograd, {"allow_unused"}));
  EXPECT_FALSE(grad({y}, {halves[1]}, {.allow_unused = true})[0].defined());
  EXPECT_TRUE(has_values(grad({y}, {leaf(1)}, {.materialize_grads = true})[0], {0}));
  EXPECT_TRUE(throws([&] { grad({y}, {x.detach()}); }, ErrorKind::autograd, {"an input"}));
  EXPECT_TRUE(throws([&] { grad({y}, {x}, {.grad_outputs = {x}}); }, ErrorKind::shape, {"f64[2]"}));
}

TEST(Grad, GoesToAnyOrder) {
  const Tensor x = leaf(0.5);
  Tensor y = sin(x * 2);
  for (const double expected :
       {2 * std::cos(1.0), -4 * std::sin(1.0), -8 * std::cos(1.0), 16 * std::sin(1.0)}) {
    y = grad({y}, {x}, {.create_graph = true})[0];
    EXPECT_NEAR(y.item(), expected, 1e-14);
  }
}

TEST(Gradients, AddAndScaleForMicroBatches) {
  const Tensor a = leaf(2);
  const Tensor b = leaf(5);
  Gradients total;
  total += backward(square(a));
  const Gradients first = total;
  total += backward(a * b);
  total /= 2;
  EXPECT_EQ(total[a].item(), 4.5);
  EXPECT_EQ(total[b].item(), 1);
  EXPECT_EQ((3 * first)[a].item(), 12);
  EXPECT_TRUE(throws([&] { total.set(a, leaf({1, 2})); }, ErrorKind::shape, {"f64[2]"}));
}

}  // namespace
}  // namespace weft::backward_test
