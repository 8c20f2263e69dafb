#pragma once

#include <atomic>
#include <latch>
#include <thread>

#include "plan/fixture.h"
#include "support/interrupting.h"

namespace weft::test {

enum class Stage : std::uint8_t { tracing, refreshing_a_constant, running };

/// A compiled `x + 1` with room for one plan. Another thread has called it with one element, and is
/// stalled at `stage` until `resume`.
class StalledFunction {
 public:
  StalledFunction(Stage stage, int slots)
      : stage_(stage),
        compiled_(compile([this](const Tensor& x) { return trace(x); },
                          {.cache = PlanCache({.max_entries = 1}), .slots = slots})),
        first_([this] { EXPECT_TRUE(works_for(ones({1}))); }) {
    has_stalled_.wait();
  }

  const Compiled<Tensor>& compiled() const { return compiled_; }
  bool works_for(const Tensor& x) const {
    const Tensor result = compiled_(x);
    return equal(result, x + 1);
  }
  void resume() { may_resume_.count_down(); }

 private:
  Tensor trace(const Tensor& x) {
    stall_if(Stage::tracing);
    const Tensor one = copy_after([this] { stall_if(Stage::refreshing_a_constant); }, one_, true);
    return copy_after([this] { stall_if(Stage::running); }, x) + one;
  }

  void stall_if(Stage now) {
    if (now != stage_ || !is_first_.exchange(false)) return;
    has_stalled_.count_down();
    may_resume_.wait();
  }

  Stage stage_;
  std::atomic<bool> is_first_ = true;
  std::latch has_stalled_{1};
  std::latch may_resume_{1};
  Tensor one_ = ones({1});
  Compiled<Tensor> compiled_;
  std::jthread first_;
};

}  // namespace weft::test
