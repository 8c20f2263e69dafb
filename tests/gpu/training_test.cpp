// Modules, optimizers, checkpoints and printing, with their tensors on a GPU.

#include <weft/weft.h>

#include "support/expect.h"
#include "support/gpu.h"
#include "support/scratch_folder.h"

namespace weft::test::training_test {
namespace {

using MakeOptimizer = optim::Optimizer (*)(const Tensors& parameters);

optim::Optimizer make_adam(const Tensors& parameters) {
  return optim::AdamW(parameters, {.lr = 0.01, .amsgrad = true});
}

nn::Sequential make_network(Device device) {
  manual_seed(3);
  nn::Sequential net{nn::Linear(5, 16, {.bias = false}),
                     nn::BatchNorm1d(16),
                     nn::GELU(),
                     nn::Dropout(0.3),
                     nn::LayerNorm(16),
                     nn::Linear(16, 3)};
  net.to(device);
  return net;
}

/// A run that uses buffers, random numbers, clipping and a schedule.
struct Training {
  Training(Device where, MakeOptimizer make_optimizer)
      : device(where), net(make_network(device)), optimizer(make_optimizer(net.parameters())) {}

  TrainingState state() const {
    return {.model = net, .optimizers = {optimizer}, .schedules = {schedule}};
  }

  std::vector<double> losses(int steps) const {
    std::vector<double> list;
    for (int step = 0; step < steps; ++step) {
      const Tensor x = rand({8, 5}, {.device = device});
      const Tensor loss = cross_entropy(net(x), randint(0, 3, {8}, {.device = device}));
      Gradients gradients = backward(loss);
      optim::clip_grad_norm_(gradients, 0.5);
      optimizer.step(gradients);
      schedule.step();
      list.push_back(loss.item());
    }
    return list;
  }

  Device device;
  nn::Sequential net;
  optim::Optimizer optimizer;
  optim::OneCycleLR schedule{optimizer, {.max_lr = 0.05, .total_steps = 10}};
};

constexpr Tolerance close = {.rtol = 1e-4, .atol = 1e-5};

TEST(TrainingOnAGpu, EachOptimizerFollowsTheCpu) {
  const MakeOptimizer makers[] = {
      make_adam,
      [](const Tensors& p) -> optim::Optimizer {
        return optim::SGD(p, {.lr = 0.1, .momentum = 0.9});
      },
      [](const Tensors& p) -> optim::Optimizer { return optim::RMSprop(p, {.momentum = 0.5}); }};
  for (const MakeOptimizer make : makers) {
    const std::vector<double> expected = Training(Device(), make).losses(5);
    EXPECT_TRUE(has_values(tensor(Training(test_gpu(), make).losses(5)), expected, close));
  }
}

TEST(TrainingOnAGpu, ACheckpointResumesOnEitherDevice) {
  const ScratchFolder folder;
  const Training original(test_gpu(), make_adam);
  original.losses(3);
  save_checkpoint(folder / "run", original.state());
  const std::vector<double> expected = original.losses(3);
  for (const Device device : {test_gpu(), Device()}) {
    const Training resumed(device, make_adam);
    load_checkpoint(folder / "run", resumed.state());
    EXPECT_EQ(resumed.net.parameters()[0].device(), device);
    EXPECT_TRUE(has_values(tensor(resumed.losses(3)), expected, close));
  }
}

TEST(TrainingOnAGpu, AnOptimizerFollowsItsModelToTheGpu) {
  const std::vector<double> expected = Training(Device(), make_adam).losses(4);
  Training moved(Device(), make_adam);
  moved.losses(2);
  moved.device = test_gpu();
  moved.net.to(test_gpu());
  EXPECT_TRUE(has_values(tensor(moved.losses(2)), {expected[2], expected[3]}, close));
}

TEST(TrainingOnAGpu, NarrowParametersKeepWideState) {
  const auto stepped = [](Device device) {
    const Tensor weight = linspace(-1, 1, 700, {DType::bf16, device, true});
    const optim::Optimizer adam = make_adam({weight});
    for (int step = 0; step < 3; ++step) adam.step(backward(sum(weight * weight)));
    return weight.detach().to(Device());
  };
  EXPECT_TRUE(matches(stepped(test_gpu()), stepped(Device()), {.rtol = 0x1p-7}));
}

TEST(TrainingOnAGpu, SequenceLayersFollowTheCpu) {
  const auto gradient_on = [](Device device) {
    manual_seed(5);
    const nn::LSTM lstm(4, 8);
    const nn::MultiheadAttention attention(8, 2);
    lstm.to(device);
    attention.to(device);
    const Tensor x = rand({3, 2, 4}, {.device = device, .requires_grad = true});
    const Tensor hidden = lstm(x).output;
    return backward(sum(attention(hidden, hidden, hidden)))[x].to(Device());
  };
  EXPECT_TRUE(matches(gradient_on(test_gpu()), gradient_on(Device()), close));
}

TEST(TrainingOnAGpu, InitializersGiveTheCpusValues) {
  using Initializer = Tensor (*)(const Tensor&);
  const Initializer initializers[] = {[](const Tensor& x) { return nn::init::xavier_uniform_(x); },
                                      [](const Tensor& x) { return nn::init::trunc_normal_(x); },
                                      [](const Tensor& x) { return nn::init::orthogonal_(x); }};
  for (const Initializer initialize : initializers) {
    const auto on = [&](Device device) {
      manual_seed(7);
      return initialize(empty({6, 9}, {.device = device})).to(Device());
    };
    EXPECT_TRUE(matches(on(test_gpu()), on(Device()), close));
  }
}

TEST(PrintingOnAGpu, ShowsTheValuesAndTheDevice) {
  for (const Tensor& x : {tensor(2.5), arange(6).view({2, 3}) > 2, arange(2000).view({40, 50})}) {
    std::string expected = to_string(x);
    expected.insert(expected.size() - 1, ", device=" + to_string(test_gpu()));
    EXPECT_EQ(to_string(x.to(test_gpu())), expected);
  }
}

}  // namespace
}  // namespace weft::test::training_test
