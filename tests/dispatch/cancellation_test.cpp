#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "support/expect.h"
#include "support/interrupting.h"
#include "support/scratch_folder.h"
#include "support/training_run.h"

namespace weft::test::cancellation_test {
namespace {

testing::AssertionResult is_cancelled(const std::function<void()>& work) {
  return throws(work, ErrorKind::cancelled, {"cancelled"});
}

std::stop_token stopped_token() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

TEST(Cancellation, StopsEagerWorkFromAnotherThread) {
  const Tensor x = zeros({4});
  std::latch started(1);
  std::jthread worker([&](const std::stop_token& token) {
    const Cancellable scope(token);
    x.add_(1);
    started.count_down();
    EXPECT_TRUE(is_cancelled([&] {
      while (true) x.mul_(1);
    }));
  });
  started.wait();
  EXPECT_TRUE(has_values(ones({1}) + 1, {2}));
  worker.request_stop();
  worker.join();
  EXPECT_TRUE(has_values(x, {1, 1, 1, 1}));
}

TEST(Cancellation, ScopesNestAndCanBeSuspended) {
  const Tensor x = ones({2});
  {
    const Cancellable outer(stopped_token());
    const Cancellable inner{std::stop_token()};
    EXPECT_TRUE(throws([&] { exp(x); }, ErrorKind::cancelled, {"exp: "}));
    {
      const Uncancellable suspended;
      x.add_(1);
      const Cancellable own(stopped_token());
      EXPECT_TRUE(is_cancelled(throw_if_cancelled));
    }
    EXPECT_TRUE(is_cancelled([&] { x.add_(1); }));
  }
  EXPECT_TRUE(has_values(x, {2, 2}));
}

TEST(Cancellation, ReachesTheWorkersOfALoop) {
  std::atomic<std::int64_t> unstopped = 0;
  const auto loop = [&] {
    parallel_for(64, 1, [&](std::int64_t begin, std::int64_t end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // So that workers get a share.
      throw_if_cancelled();
      unstopped += end - begin;
    });
  };
  const Cancellable scope(stopped_token());
  EXPECT_TRUE(is_cancelled(loop));
  EXPECT_EQ(unstopped, 0);
}

TEST(Cancellation, AsksAFunctionOnItsOwnThreadAndOutsideOtherScopes) {
  const std::thread::id owner = std::this_thread::get_id();
  int calls = 0;
  const Cancellable scope([&] {
    EXPECT_EQ(std::this_thread::get_id(), owner);
    EXPECT_TRUE(is_grad_enabled());
    EXPECT_TRUE(has_values(ones({1}) + 1, {2}));
    ++calls;
    return false;
  });
  const NoGrad no_grad;
  throw_if_cancelled();
  EXPECT_EQ(calls, 1);
  parallel_for(64, 1, [](std::int64_t /*begin*/, std::int64_t /*end*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    throw_if_cancelled();
  });
}

TEST(Cancellation, AsksAFunctionOnlyAfterItsPeriod) {
  {
    const Cancellable never([] { return true; }, std::chrono::milliseconds::max());
    EXPECT_TRUE(has_values(ones({1}) + 1, {2}));
  }
  const Cancellable soon([] { return true; }, std::chrono::milliseconds(1));
  EXPECT_TRUE(is_cancelled([] {
    while (true) throw_if_cancelled();
  }));
}

TEST(Cancellation, PassesOnTheFunctionsExceptionAndStaysCancelled) {
  const Cancellable scope([]() -> bool { throw std::range_error("too late"); });
  EXPECT_THROW(ones({1}), std::range_error);
  EXPECT_TRUE(is_cancelled([] { ones({1}); }));
}

TEST(Cancellation, LetsDestructorsUseOpsOnTheWayOut) {
  struct Restoring {
    ~Restoring() { target.fill_(1); }

    Tensor target;
  };
  const Tensor x = zeros({1});
  EXPECT_TRUE(is_cancelled_after(0, [&] {
    const Restoring restoring{x};
    x.add_(5);
  }));
  EXPECT_TRUE(has_values(x, {1}));
}

TEST(Cancellation, NeverStopsAnInPlaceOpHalfway) {
  struct FillRows : Op {
    std::string_view name() const override { return "fill_rows"; }
    Traits traits() const override { return {.writes = {0}}; }
    Specs outputs(const Specs& /*in*/) const override { return {}; }
    bool portable(const Tensors& in, const Tensors& /*out*/) const override {
      for (const Tensor& row : in[0].split(1)) row.fill_(1);
      return true;
    }
  };
  const Tensor x = zeros({3});
  EXPECT_TRUE(is_cancelled_after(0, [&] { apply(FillRows(), {x}); }));
  EXPECT_TRUE(has_values(x, {0, 0, 0}));
  EXPECT_FALSE(is_cancelled_after(1, [&] { apply(FillRows(), {x}); }));
  EXPECT_TRUE(has_values(x, {1, 1, 1}));
}

TEST(Cancellation, LeavesABackwardPassRepeatableOrSaysThatItIsNot) {
  const Tensor x = full({2}, 3.).requires_grad_();
  int refusals = 0;
  for (const bool retains : {true, false}) {
    for (int checks = 0;; ++checks) {
      const Tensor loss = sum(x * x * x);
      if (!is_cancelled_after(checks, [&] { backward(loss, {.retain_graph = retains}); })) break;
      try {
        EXPECT_TRUE(has_values(backward(loss)[x], {27, 27}));
      } catch (const Error&) {
        ++refusals;
        EXPECT_FALSE(retains);
        EXPECT_TRUE(throws([&] { backward(loss); }, ErrorKind::autograd,
                           {"cancelled", "run the forward pass again"}));
      }
    }
  }
  EXPECT_GT(refusals, 0);
}

/// Cancels `change` at each of its checks in turn. Until it ends, `state` must stay as it is.
void expect_all_or_nothing(const std::function<void()>& change,
                           const std::function<Tensor()>& state) {
  const Tensor before = state();
  for (int checks = 0; is_cancelled_after(checks, change); ++checks) {
    ASSERT_TRUE(equal(state(), before)) << checks;
  }
  EXPECT_FALSE(equal(state(), before));
}

TEST(Cancellation, LeavesTrainingStateAllOrNothing) {
  const TrainingRun run;
  const optim::LossScaler scaler;
  const optim::ExponentialLR schedule(run.adam, 0.5);
  const auto state = [&] { return run.state(); };
  const Gradients gradients = backward(run.loss(run.x));
  const ScratchFolder folder;
  const TrainingState all = {.model = run.net, .optimizers = {run.adam}};
  save_checkpoint(folder / "start", all);
  const StateDict first_weights = TrainingRun().net.state_dict();

  expect_all_or_nothing([&] { run.adam.step(gradients); }, state);
  expect_all_or_nothing([&] { scaler.step(run.adam, gradients); }, state);
  expect_all_or_nothing([&] { schedule.step(); }, state);
  expect_all_or_nothing([&] { run.adam.set_lr(0.25); }, state);
  expect_all_or_nothing([&] { run.net.load_state_dict(first_weights); }, state);
  expect_all_or_nothing([&] { load_checkpoint(folder / "start", all); }, state);

  const optim::Optimizer own;
  own.add_group(run.net.parameters(),
                {.update = [](const optim::Update& u) { u.parameter.sub_(u.gradient * 2); }});
  expect_all_or_nothing([&] { own.step(gradients); }, state);
}

TEST(Cancellation, LeavesABatchNormsStatisticsAllOrNothing) {
  const nn::BatchNorm1d norm(1);
  const Tensor x = tensor({1., 5.}).view({2, 1});
  expect_all_or_nothing([&] { norm(x); },
                        [&] {
                          return cat({norm.running_mean, norm.running_var,
                                      norm.num_batches_tracked.flatten().to(DType::f32)});
                        });
}

}  // namespace
}  // namespace weft::test::cancellation_test
