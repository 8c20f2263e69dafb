// A whole training step runs under a recorder: the ops, the backward pass and the optimizer.

#include <weft/memory.h>
#include <weft/ops.h>
#include <weft/optim.h>

#include "support/expect.h"
#include "table/tape.h"

namespace weft::test::recorded_training_test {
namespace {

using MakeOptimizer = optim::Optimizer (*)(const Tensors&);

/// A small classifier, with the optimizer that trains it.
struct Learner {
  Learner(MakeOptimizer make_optimizer, Device device)
      : weight(linspace(-1, 1, 12, {.device = device}).reshape({3, 4}).clone().requires_grad_()),
        bias(zeros({3}, {.device = device, .requires_grad = true})),
        optimizer(make_optimizer({weight, bias})) {}

  void step(const Tensor& x, const Tensor& labels) const {
    Gradients gradients = backward(cross_entropy(tanh(linear(x, weight, bias)), labels));
    optim::clip_grad_norm_(gradients, 0.1);
    optimizer.step(gradients);
  }

  Tensor weight;
  Tensor bias;
  optim::Optimizer optimizer;
};

/// One recorded step, played three times, trains as three steps do.
void check_recorded_training(MakeOptimizer make_optimizer) {
  for (const Device device : Device::all()) {
    const Tensor x = linspace(-2, 3, 20, {.device = device}).reshape({5, 4});
    const Tensor labels = tensor({0, 2, 1, 1, 0}, {.device = device});
    const Learner eager(make_optimizer, device);
    const Learner recorded(make_optimizer, device);

    Tape tape;
    const std::int64_t allocations = memory::statistics(device).allocations;
    {
      const Recording recording(tape);
      recorded.step(tape.stand_in(x), tape.stand_in(labels));
    }
    EXPECT_EQ(memory::statistics(device).allocations, allocations);
    EXPECT_TRUE(matches(recorded.weight, eager.weight));
    EXPECT_TRUE(tape.is_printable());

    const Tensor initial = eager.weight.detach().clone();
    for (int step = 0; step < 3; ++step) {
      eager.step(x, labels);
      tape.play();
    }
    EXPECT_FALSE(matches(recorded.weight, initial));
    EXPECT_TRUE(matches(recorded.weight, eager.weight));
    EXPECT_TRUE(matches(recorded.bias, eager.bias));
  }
}

TEST(Recording, HoldsATrainingStepWithSGD) {
  check_recorded_training([](const Tensors& parameters) -> optim::Optimizer {
    return optim::SGD(parameters, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5});
  });
}

TEST(Recording, HoldsATrainingStepWithAdam) {
  check_recorded_training([](const Tensors& parameters) -> optim::Optimizer {
    return optim::Adam(parameters, {.weight_decay = 0.1, .amsgrad = true});
  });
}

TEST(Recording, HoldsATrainingStepWithAdamW) {
  check_recorded_training(
      [](const Tensors& parameters) -> optim::Optimizer { return optim::AdamW(parameters); });
}

TEST(Recording, HoldsATrainingStepWithRMSprop) {
  check_recorded_training([](const Tensors& parameters) -> optim::Optimizer {
    return optim::RMSprop(parameters, {.momentum = 0.5, .centered = true});
  });
}

}  // namespace
}  // namespace weft::test::recorded_training_test
