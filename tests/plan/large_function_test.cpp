// Functions with many outputs, steps, inputs or constants. `weft-growth` times such functions.

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "plan/fixture.h"

namespace weft::test::large_function_test {
namespace {

Tensor leaf(double value) { return full({2}, value).requires_grad_(); }

/// Doubles its input, and counts the calls of its forward and of its gradient rule.
struct Twice : Op {
  explicit Twice(std::atomic<int>& counter) : calls(&counter) {}

  std::string_view name() const override { return "twice"; }
  Traits traits() const override { return {.pure = true}; }
  Specs outputs(const Specs& in) const override { return {in[0].contiguous()}; }
  Tensors definition(const Tensors& in) const override {
    ++*calls;
    return {in[0] * 2};
  }
  Tensors backward(const Backward& context) const override {
    ++*calls;
    return {context.grads[0] * 2};
  }

  std::atomic<int>* calls;
};

/// Output i is `2 * x * weights[i]`, and weight i is i.
class ManyOutputs : public testing::Test {
 protected:
  static constexpr int count = 150;

  ManyOutputs() {
    for (int i = 0; i < count; ++i) weights_.push_back(leaf(i));
  }

  void expect_gradients_from(const std::function<bool(int)>& is_used) const {
    const Tensor x = leaf(3);
    const Tensors outputs = heads_(Tensors{x});
    Tensors used;
    double total = 0;
    for (int i = 0; i < count; ++i) {
      if (is_used(i)) used.push_back(outputs[i]);
      if (is_used(i)) total += 2 * i;
    }
    const Gradients gradients = backward(sum(stack(used, 0)));
    EXPECT_TRUE(has_values(gradients[x], {total, total}));
    EXPECT_EQ(gradients.size(), used.size() + 1);
    for (int i = 0; i < count; ++i) {
      EXPECT_TRUE(!is_used(i) || has_values(gradients[weights_[i]], {6, 6})) << i;
    }
  }

  int calls() const { return calls_; }

 private:
  std::atomic<int> calls_ = 0;
  Tensors weights_;
  std::function<Tensors(const Tensors&)> heads_ = compile([this](const Tensors& in) {
    const Tensor trunk = apply(Twice(calls_), in)[0];
    Tensors outputs;
    for (const Tensor& weight : weights_) outputs.push_back(trunk * weight);
    return outputs;
  });
};

TEST_F(ManyOutputs, ShareOneTraceOfEachGradientRule) {
  expect_gradients_from([](int) { return true; });
  expect_gradients_from([](int i) { return i == 100; });
  expect_gradients_from([](int i) { return i % 3 == 1; });
  EXPECT_EQ(calls(), 3 + 1);
}

TEST_F(ManyOutputs, ServeMoreSubsetsThanAreKeptOnSeveralThreads) {
  const auto leave_out_each = [&] {
    for (int left = 0; left < 36; ++left) expect_gradients_from([=](int i) { return i != left; });
  };
  const std::jthread other(leave_out_each);
  leave_out_each();
}

TEST(LargeFunction, GivesNoGradientToALateOutputThatWasNotUsed) {
  const Tensors outputs = compile([](const Tensor& x) {
    Tensors list;
    for (int i = 0; i < 80; ++i) list.push_back(x * i);
    return list;
  })(leaf(1));
  const Tensors grads =
      grad({sum(outputs[70])}, {outputs[70], outputs[75]}, {.allow_unused = true});
  EXPECT_TRUE(has_values(grads[0], {1, 1}));
  EXPECT_FALSE(grads[1].defined());
}

TEST(LargeFunction, LetsALateWeightChangeThatNoGradientReads) {
  Tensors biases;
  for (int i = 0; i < 80; ++i) biases.push_back(leaf(0));
  const Tensor y = compile([&](Tensor x) {
    for (const Tensor& bias : biases) x = relu(x + bias);
    return x;
  })(ones({2}));
  biases.back().detach().add_(1);
  EXPECT_TRUE(has_values(backward(sum(y))[biases[0]], {1, 1}));
}

TEST(LargeFunction, FusesEachOfManyBranchesThatAreOpenTogether) {
  constexpr int count = 2000;
  const auto branches = compile([](const Tensor& x) {
    Tensors list(count);
    for (int i = 0; i < count; ++i) list[i] = x * i;
    for (Tensor& each : list) each = each + 1;
    return stack(list, 0);
  });
  const Tensor x = ones({1});
  std::vector<double> expected(count);
  for (int i = 0; i < count; ++i) expected[i] = i + 1;
  EXPECT_TRUE(has_values(branches(x), expected));
  EXPECT_EQ(branches.plan(x).kernel_count(), count + 1);
  EXPECT_EQ(branches.plan(x).arena_bytes(), count * 256);
}

/// Gives so many blocks of 256 bytes. It is not pure, so no pass touches it.
struct Blocks : Op {
  explicit Blocks(std::int64_t block_count) : count(block_count) {}

  std::string_view name() const override { return "blocks"; }
  Specs outputs(const Specs& /*in*/) const override { return {Spec(DType::u8, {count * 256})}; }

  std::int64_t count;
};

TEST(LargeFunction, GetsTheArenaOfAPlainFirstFit) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::int64_t expected = 0;
    const auto allocations = compile([&] {
      std::mt19937 random(seed);
      std::map<std::int64_t, Tensor> live;  // By offset.
      for (int step = 0; step < 300; ++step) {
        const auto blocks = static_cast<std::int64_t>(1 + random() % 9);
        std::int64_t offset = 0;
        for (const auto& [start, taken] : live) {
          if (start - offset >= blocks * 256) break;
          offset = start + taken.numel();
        }
        expected = std::max(expected, offset + blocks * 256);
        Tensors last_uses;
        while (!live.empty() && random() % 100 < 30 + 2 * seed) {
          const auto place = static_cast<std::ptrdiff_t>(random() % live.size());
          last_uses.push_back(live.extract(std::next(live.begin(), place)).mapped());
        }
        live[offset] = apply(Blocks(blocks), last_uses)[0];
      }
      Tensors rest;
      for (const auto& [start, taken] : live) rest.push_back(taken);
      return apply(Blocks(1), rest)[0];
    });
    const std::int64_t actual = allocations.prepare({}).arena_bytes();
    EXPECT_EQ(actual, expected) << seed;
  }
}

TEST(LargeFunction, ComputesOnceWhatManyConstantsShare) {
  constexpr int count = 100;
  std::atomic<int> calls = 0;
  const Tensor table = ones({count, 2});
  const auto function = compile([&](Tensor x) {
    const Tensor doubled = apply(Twice(calls), {table})[0];
    for (int i = 0; i < count; ++i) x = x + (doubled.select(0, i) + 1);
    return x;
  });
  for (const std::int64_t rows : {1, 1, 3}) {
    EXPECT_TRUE(matches(function(zeros({rows, 2})), full({rows, 2}, 3.0 * count)));
  }
  EXPECT_EQ(calls, 1);
  table.add_(1);
  EXPECT_TRUE(has_values(function(zeros({1, 2})), {5 * count, 5 * count}));
  EXPECT_EQ(calls, 2);
}

TEST(LargeFunction, SeesWhichOfManyInputsOverlap) {
  const auto function = [](const Tensors& in) {
    for (std::size_t i = 1; i < in.size(); ++i) in[i].add_(in[i - 1] * 0.5);
  };
  const auto compiled = compile(function);
  for (unsigned seed = 0; seed < 10; ++seed) {
    const auto run = [seed](const auto& callable) {
      std::mt19937 random(seed);
      const Tensors bases = {ones({200}), ones({200}), ones({200})};
      Tensors in;
      while (in.size() < 60) {
        const auto start = static_cast<std::int64_t>(random() % 196);
        in.push_back(bases[random() % 3].narrow(0, start, 4));
        if (random() % 8 == 0) in.push_back(in[random() % in.size()]);
      }
      callable(in);
      return cat(bases, 0);
    };
    EXPECT_TRUE(matches(run(compiled), run(function), rounding)) << seed;
  }
  EXPECT_EQ(compiled.cache().statistics().fallbacks, 0);
}

TEST(LargeFunction, FindsTheOneBorrowedCaptureThatAnInputOverlaps) {
  std::vector<float> memory(400);
  const auto borrowed = [&](int start) { return from_blob(&memory[start], {2}); };
  Tensors captured;
  for (const int first : {0, 1}) {
    for (int start = first; start < 390; start += 10) captured.push_back(borrowed(start));
  }
  const auto function = compile([&](const Tensor& x) { x.add_(sum(stack(captured, 0), 0)); });
  // The captures cover the elements 200 to 202, and then 210 to 212.
  std::int64_t overlapping = 0;
  for (int start = 200; start <= 210; ++start) {
    function(borrowed(start));
    if (start <= 202 || start >= 209) ++overlapping;
    EXPECT_EQ(function.cache().statistics().fallbacks, overlapping) << start;
  }
}

TEST(LargeFunction, KeepsApartRepeatedLayersThatDifferALittle) {
  const Tensor weight = randn({32, 32}) / 8;
  const auto function = [&](Tensor x) {
    Tensors results;
    for (int i = 0; i < 16; ++i) {
      const Tensor product = linear(x, weight);
      x = i % 2 == 0 ? product * (i % 3 + 1) - x : x - product * (i % 3 + 1);
      x = softmax(x, 0);
      const ReduceOptions keep = {.keepdim = true};
      const Tensor scale = (i % 4 < 2 ? mean(x, 1, keep) : amax(x, 1, keep)) + (i % 3 + 1);
      x = softmax(i < 8 ? x / scale : scale / (x + 1), 1);
      results.push_back(x);
    }
    return stack(results, 0);
  };
  const Tensor x = randn({8, 32});
  EXPECT_TRUE(matches(compile(function)(x), function(x), rounding));
}

}  // namespace
}  // namespace weft::test::large_function_test
