#include <cmath>

#include <weft/ops.h>
#include <weft/optim.h>

#include "support/expect.h"

namespace weft::test::schedules_test {
namespace {

class Schedules : public testing::Test {
 public:
  void expect_rates(const optim::Schedule& schedule, const std::vector<double>& rates) const {
    for (const double rate : rates) {
      EXPECT_NEAR(sgd.lr(), rate, 1e-12) << "at step " << schedule.step_count();
      schedule.step();
    }
  }

  Tensor p = zeros({}, {.requires_grad = true});
  optim::SGD sgd{{p}, {.lr = 8, .momentum = 0.5}};
};

TEST_F(Schedules, Step) { expect_rates(optim::StepLR(sgd, 2, 0.5), {8, 8, 4, 4, 2}); }

TEST_F(Schedules, MultiStepCountsARepeatedMilestoneTwice) {
  expect_rates(optim::MultiStepLR(sgd, {3, 1, 3}, 0.5), {8, 4, 4, 1, 1});
}

TEST_F(Schedules, Exponential) { expect_rates(optim::ExponentialLR(sgd, 0.25), {8, 2, 0.5}); }

TEST_F(Schedules, LinearWarmsUpAndStays) {
  expect_rates(optim::LinearLR(sgd, {.start_factor = 0.25, .total_iters = 3}), {2, 4, 6, 8, 8});
}

TEST_F(Schedules, Cosine) {
  expect_rates(optim::CosineAnnealingLR(sgd, 3, {.eta_min = 4}), {8, 7, 5, 4, 5});
}

TEST_F(Schedules, CosineAfterAWarmUp) {
  expect_rates(optim::CosineAnnealingLR(sgd, 6, {.warmup_steps = 3}), {2, 4, 6, 8, 6, 2, 0});
}

TEST_F(Schedules, OneCycleRisesFallsAndStays) {
  const optim::OneCycleLR schedule(
      sgd,
      {.max_lr = 10, .total_steps = 6, .pct_start = 0.5, .div_factor = 5, .final_div_factor = 1});
  EXPECT_DOUBLE_EQ(*sgd.momentum(), 0.95);
  expect_rates(schedule, {2, 6});
  EXPECT_DOUBLE_EQ(*sgd.momentum(), 0.85);
  expect_rates(schedule, {10, 8, 4, 2, 2});
}

TEST_F(Schedules, OneCycleCanBeLinearAndPeakAtTheInitialRate) {
  expect_rates(optim::OneCycleLR(sgd, {.total_steps = 4,
                                       .pct_start = 0.25,
                                       .anneal_strategy = optim::AnnealStrategy::linear,
                                       .cycle_momentum = false,
                                       .div_factor = 2,
                                       .final_div_factor = 2}),
               {8, 6, 4, 2});
  EXPECT_EQ(sgd.momentum(), 0.5);
}

TEST_F(Schedules, AFunctionScalesEachGroupAndReachesTheKernel) {
  const optim::LambdaLR schedule(sgd, [](std::int64_t step) { return step == 0 ? 1 : 0.25; });
  sgd.add_group({zeros({1})}, {.lr = 4});
  schedule.step();
  EXPECT_EQ(sgd.lr(1), 1);
  sgd.step(backward(p * 3));
  EXPECT_EQ(p.item(), -6);
}

TEST_F(Schedules, LoadingRestoresTheCountAndTheInitialRate) {
  const optim::ExponentialLR saved(sgd, 0.5);
  saved.step();
  const StateDict state = saved.state_dict();
  sgd.set_lr(100);
  const optim::ExponentialLR loaded(sgd, 0.5);
  loaded.load_state_dict(state);
  expect_rates(loaded, {4, 2});
}

TEST_F(Schedules, ADecayAfterAWarmUpStartsFromTheFullRate) {
  const optim::LinearLR warm_up(sgd, {.start_factor = 0.25, .total_iters = 3});
  const optim::CosineAnnealingLR decay(sgd, 3, {.eta_min = 4});
  expect_rates(warm_up, {2, 4, 6});
  expect_rates(decay, {8, 7, 5, 4, 5});
}

TEST_F(Schedules, SideBySideTheyMultiply) {
  const optim::LinearLR warm_up(sgd, {.start_factor = 0, .total_iters = 2});
  const optim::StepLR stairs(sgd, 2, 0.5);
  const optim::MultiStepLR drops(sgd, {3, 3}, 0.5);
  for (const double rate : {0.0, 4.0, 4.0, 1.0, 0.5}) {
    EXPECT_DOUBLE_EQ(sgd.lr(), rate);
    warm_up.step();
    stairs.step();
    drops.step();
  }
}

TEST_F(Schedules, GoOnFromARateThatWasSet) {
  const optim::CosineAnnealingLR schedule(sgd, 3, {.eta_min = 4});
  sgd.set_lr(12);
  // After its lowest point the rise is that of the initial rate, as in PyTorch.
  expect_rates(schedule, {12, 10, 6, 4, 5});
}

TEST_F(Schedules, AFunctionScalesTheRateThatTheFirstScheduleFound) {
  const optim::LinearLR warm_up(sgd, {.start_factor = 0.25});
  const auto half = [](std::int64_t) { return 0.5; };
  expect_rates(optim::LambdaLR(sgd, half), {4, 4});
  sgd.set_initial_lr(2);
  expect_rates(optim::LambdaLR(sgd, half), {1, 1});
}

TEST_F(Schedules, LoadingRestoresACombinedRate) {
  const optim::ExponentialLR first(sgd, 0.5);
  const optim::ExponentialLR second(sgd, 0.25);
  first.step();
  second.step();
  const StateDict first_state = first.state_dict();
  const StateDict second_state = second.state_dict();
  sgd.set_lr(100);
  first.load_state_dict(first_state);
  second.load_state_dict(second_state);
  expect_rates(first, {1, 0.5});
}

TEST_F(Schedules, ResumeFromACountAndInitialRatesAlone) {
  const optim::StepLR schedule(sgd, 2, 0.5);
  sgd.set_lr(100);
  schedule.load_state_dict({{"step", tensor(3)}, {"initial_lrs", tensor(std::vector{16.0})}});
  expect_rates(schedule, {8, 4, 4, 2});
}

TEST_F(Schedules, RefuseBadArgumentsAndRates) {
  const auto refused = [](const std::function<void()>& call, std::string_view cause) {
    return throws(call, ErrorKind::argument, {cause});
  };
  EXPECT_TRUE(refused([&] { optim::StepLR(sgd, 0); }, "StepLR: step_size"));
  EXPECT_TRUE(refused([&] { optim::LinearLR(sgd, {.total_iters = 0}); }, "total_iters"));
  EXPECT_TRUE(refused([&] { optim::CosineAnnealingLR(sgd, 2, {.warmup_steps = 2}); }, "t_max"));
  EXPECT_TRUE(refused([&] { optim::OneCycleLR(sgd, {}); }, "OneCycleLR: total_steps"));
  EXPECT_TRUE(refused([&] { optim::LambdaLR(sgd, nullptr); }, "empty"));

  const optim::LambdaLR schedule(sgd, [](std::int64_t step) { return step == 0 ? 1 : NAN; });
  EXPECT_TRUE(refused([&] { schedule.step(); }, "scheduled learning rate"));
  EXPECT_EQ(schedule.step_count(), 0);
  EXPECT_EQ(sgd.lr(), 8);
}

}  // namespace
}  // namespace weft::test::schedules_test
