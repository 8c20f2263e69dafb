#include <stdexcept>
#include <thread>

#include "plan/fixture.h"
#include "plan/stalled_function.h"
#include "support/interrupting.h"
#include "support/training_run.h"

namespace weft::test::cancelled_plan_test {
namespace {

TEST(CancelledPlan, StopsAtTheNextStepAndRunsAgain) {
  std::stop_source source;
  int reached = 0;
  const auto stop_at_second = [&] {
    if (++reached == 2) source.request_stop();
  };
  const auto compiled = compile([&](Tensor x) {
    for (int i = 0; i < 5; ++i) x = copy_after(stop_at_second, x) + 1;
    return x;
  });
  const Tensor x = zeros({1});
  {
    const Cancellable scope(source.get_token());
    EXPECT_TRUE(throws([&] { compiled(x); }, ErrorKind::cancelled, {"cancelled"}));
  }
  EXPECT_EQ(reached, 2);
  EXPECT_TRUE(has_values(compiled(x), {5}));
  EXPECT_EQ(compiled.cache().statistics().misses, 1);
}

class CancelledPlanOn : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, CancelledPlanOn, each_device());

TEST_P(CancelledPlanOn, KeepsNothingOfAFirstCallThatWasCancelledAnywhere) {
  const Tensor weight = full({2}, 2., {.device = device()});
  const Tensor x = full({2}, 3., {.device = device()}).requires_grad_();
  for (int checks = 0;; ++checks) {
    const auto compiled = compile([&](const Tensor& a) { return sum(a * a * (weight + 1)); });
    const bool was_cancelled = is_cancelled_after(checks, [&] { backward(compiled(x)); });
    const Tensor loss = compiled(x);
    ASSERT_EQ(loss.item(), 54) << checks;
    ASSERT_TRUE(has_values(backward(loss)[x], {18, 18})) << checks;
    ASSERT_EQ(compiled.cache().statistics().fallbacks, 0);
    if (!was_cancelled) break;
  }
}

TEST(CancelledPlan, DoesNotRememberACancellationThatARuleHasRenamed) {
  struct Renaming : Op {
    std::string_view name() const override { return "renaming"; }
    Specs outputs(const Specs& in) const override { return in; }
    Tensors definition(const Tensors& in) const override { return {in[0] * 2}; }
    Tensors backward(const Backward& context) const override {
      source->request_stop();
      try {
        return {context.grads[0] * 2};
      } catch (const Error&) {
        throw std::runtime_error("the rule failed");
      }
    }

    std::stop_source* source = nullptr;
  };
  std::stop_source source;
  Renaming op;
  op.source = &source;
  const auto compiled = compile([&](const Tensor& x) { return sum(apply(op, {x})[0]); });
  const Tensor x = ones({1}).requires_grad_();
  {
    const Cancellable scope(source.get_token());
    EXPECT_TRUE(throws([&] { compiled(x); }, ErrorKind::cancelled, {"cancelled"}));
  }
  EXPECT_TRUE(has_values(backward(compiled(x))[x], {2}));
}

TEST(CancelledPlan, TakesAWholeTrainingStepOrNone) {
  const TrainingRun eager;
  const TrainingRun run;
  const auto step = compile([&](const Tensor& batch) {
    run.adam.step(backward(run.loss(dropout(batch, 1e-12))));
    return run.loss(batch).detach();
  });
  // The first call traces, and the second would record a GPU's launches.
  for (int call = 0; call < 3; ++call) {
    const Tensor before = run.state();
    int checks = 0;
    for (; is_cancelled_after(checks, [&] { step(run.x); }); ++checks) {
      ASSERT_TRUE(equal(run.state(), before)) << checks;
    }
    EXPECT_GT(checks, 6);  // It can be stopped in the forward and the backward pass.
    eager.adam.step(backward(eager.loss(eager.x)));
    EXPECT_TRUE(matches(run.state(), eager.state(), rounding));
  }
}

TEST(CancelledPlan, UpdatesAllOfItsInputsOrNone) {
  const auto descend = compile([](const Tensor& a, const Tensor& b) {
    a.sub_(cumsum(b, 0));
    b.sub_(cumsum(a, 0));
  });
  const Tensor a = full({1}, 5.);
  const Tensor b = full({1}, 1.);
  for (int checks = 0; is_cancelled_after(checks, [&] { descend(a, b); }); ++checks) {
    ASSERT_TRUE(has_values(cat({a, b}), {5, 1}));
  }
  EXPECT_TRUE(has_values(cat({a, b}), {4, -3}));
}

TEST(CancelledPlan, StopsBetweenStoresIntoAnInput) {
  std::stop_source source;
  const auto layers = compile([&](const Tensor& cache, const Tensor& place, Tensor x) {
    for (int layer = 0; layer < 3; ++layer) {
      cache.select(0, layer).index_copy_(0, place, x);
      x = copy_after([&] { source.request_stop(); }, x) + 1;
    }
  });
  const Tensor cache = zeros({3, 2});
  const Tensors inputs = {cache, tensor({1}), ones({1})};
  {
    const Cancellable scope(source.get_token());
    EXPECT_TRUE(throws([&] { layers(inputs); }, ErrorKind::cancelled, {"cancelled"}));
  }
  EXPECT_TRUE(has_values(cache, {0, 1, 0, 0, 0, 0}));
  layers(inputs);
  EXPECT_TRUE(has_values(cache, {0, 1, 0, 2, 0, 3}));
}

TEST(CancelledPlan, StopsWaitingForAnotherCall) {
  struct Case {
    Stage stage;
    int slots;
    std::int64_t length;
  };
  // It waits for the plan, for its constant, for a slot, and for room in the cache.
  for (const Case& each : {Case{Stage::tracing, 2, 1}, Case{Stage::refreshing_a_constant, 2, 1},
                           Case{Stage::running, 1, 1}, Case{Stage::running, 2, 2}}) {
    StalledFunction function(each.stage, each.slots);
    const Tensor x = ones({each.length});
    EXPECT_TRUE(is_cancelled_after(1, [&] { function.compiled()(x); }));
    const std::jthread next([&] { EXPECT_TRUE(function.works_for(x)); });
    function.resume();
  }
}

}  // namespace
}  // namespace weft::test::cancelled_plan_test
