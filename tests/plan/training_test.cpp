// Whole training steps in a plan, in one precision and in two.

#include <limits>

#include "plan/fixture.h"
#include "support/scratch_folder.h"

namespace weft::test::training_test {
namespace {

using CompiledTraining = OnDevice;
INSTANTIATE_TEST_SUITE_P(Each, CompiledTraining, each_device());

/// One transformer block that learns to give each token's successor.
struct Transformer : nn::Module {
  Tensor loss(const Tensor& tokens) const {
    Tensor x = embed(tokens);
    const Tensor heads = mix(norm(x)).unsqueeze(1);
    x = x + drop(scaled_dot_product_attention(heads, heads, heads, {.is_causal = true}).squeeze(1));
    return cross_entropy(head(gelu(x)).flatten(0, 1), remainder(tokens + 1, 8).flatten());
  }

  nn::Embedding embed = add("embed", nn::Embedding(8, 16));
  nn::LayerNorm norm = add("norm", nn::LayerNorm(16));
  nn::Linear mix = add("mix", nn::Linear(16, 16));
  nn::Dropout drop = add("drop", nn::Dropout(0.1));
  nn::Linear head = add("head", nn::Linear(16, 8));
};

Transformer seeded_model(Device device) {
  manual_seed(1);
  Transformer model;
  model.to(device);
  return model;
}

struct TrainingRun {
  TrainingRun(Device where, std::optional<DType> precision)
      : device(where), narrow(precision), model(seeded_model(where)) {}

  Tensor step() const {
    const Autocast autocast(narrow);
    const Tensor loss = model.loss(randint(0, 8, {4, 6}, {.device = device}));
    scaler.step(adam, backward(scaler.scale(loss)));
    return loss.detach();
  }

  std::vector<double> losses(int steps, bool is_compiled) const {
    const auto compiled = compile([this] { return step(); });
    std::vector<double> list(steps);
    for (double& loss : list) {
      loss = (is_compiled ? compiled() : step()).item();
      schedule.step();
    }
    return list;
  }

  TrainingState state() const {
    return {.model = model, .optimizers = {adam}, .schedules = {schedule}, .scalers = {scaler}};
  }

  Device device;
  std::optional<DType> narrow;
  Transformer model;
  optim::AdamW adam{model.parameters()};
  optim::OneCycleLR schedule{adam, {.max_lr = 0.03, .total_steps = 20}};
  optim::LossScaler scaler{{.init_scale = 256, .growth_interval = 7, .device = device}};
};

TEST_P(CompiledTraining, FollowsEagerLossesInEachPrecision) {
  const std::vector<double> expected = TrainingRun(device(), {}).losses(20, false);
  EXPECT_LT(expected.back(), expected.front() / 2);
  EXPECT_TRUE(
      has_values(tensor(TrainingRun(device(), {}).losses(20, true)), expected, {.rtol = 1e-3}));
  for (const DType narrow : {DType::f16, DType::bf16}) {
    const std::vector<double> actual = TrainingRun(device(), narrow).losses(20, true);
    EXPECT_TRUE(has_values(tensor(actual), expected, {.rtol = 0.05}));
    EXPECT_NE(actual, expected);
  }
}

TEST_P(CompiledTraining, ResumesFromACheckpointExactly) {
  const ScratchFolder folder;
  const std::string path = folder / "run.safetensors";
  const TrainingRun first(device(), DType::bf16);
  first.losses(10, true);
  save_checkpoint(path, first.state());
  const std::vector<double> expected = first.losses(10, true);

  const TrainingRun second(device(), DType::bf16);
  load_checkpoint(path, second.state());
  EXPECT_EQ(second.losses(10, true), expected);
  EXPECT_TRUE(
      matches(second.scaler.state_dict().at("scale"), first.scaler.state_dict().at("scale")));
}

TEST_P(CompiledTraining, SkipsAStepWhoseGradientsOverflow) {
  const Tensor weight = ones({2}, {.device = device(), .requires_grad = true});
  const optim::SGD sgd({weight}, {.lr = 0.5});
  const optim::LossScaler scaler({.init_scale = 8, .device = device()});
  const auto step = compile(
      [&](const Tensor& x) { return scaler.step(sgd, backward(scaler.scale(sum(weight * x)))); });
  const Tensor good = ones_like(weight);
  const Tensor bad = good * std::numeric_limits<double>::infinity();

  const Transfers before = transfers(device());
  const Tensor skipped = stack({step(good), step(bad), step(good)}, 0);
  EXPECT_EQ(transfers(device()).downloaded_bytes, before.downloaded_bytes);
  EXPECT_TRUE(has_values(skipped, {0, 1, 0}));
  EXPECT_TRUE(has_values(weight, {0, 0}));
  EXPECT_TRUE(has_values(scaler.state_dict().at("scale"), {4}));
}

}  // namespace
}  // namespace weft::test::training_test
