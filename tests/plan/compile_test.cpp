// Compiled functions give what eager ones give.

#include <algorithm>
#include <array>
#include <limits>
#include <thread>

#include "plan/fixture.h"

namespace weft::test::compile_test {
namespace {

using Compile = OnDevice;
INSTANTIATE_TEST_SUITE_P(Each, Compile, each_device());

TEST_P(Compile, KeepsTheResultsOfReplayedCalls) {
  const Tensor total = zeros({8, 8}, {.device = device()});
  const auto function = [](const Tensor& x, const Tensor& sum) {
    Tensor y = x + 1;
    for (int round = 0; round < 3; ++round) y = softmax(y, 1).transpose(0, 1) * 3;
    sum.add_(y);
    return y - x;
  };
  const auto compiled = compile([&](const Tensor& x) { return function(x, total); }, {.slots = 1});
  Tensors inputs;
  Tensors results;
  for (int call = 0; call < 5; ++call) {
    inputs.push_back(noise({8, 8}));
    results.push_back(compiled(inputs.back()));
  }
  const Tensor expected_total = zeros_like(total);
  for (int call = 0; call < 5; ++call) {
    EXPECT_TRUE(matches(results[call], function(inputs[call], expected_total), rounding));
  }
  EXPECT_TRUE(matches(total, expected_total, rounding));
}

TEST_P(Compile, FusesRowsOfAnyLengthAndLayout) {
  const auto function = [](const Tensor& x, const Tensor& weight) -> Tensors {
    const Tensor below = x - 9 - amax(x - 9, -1, {.keepdim = true});
    const Tensor scale = rsqrt(mean(exp(below), -1, {.keepdim = true}) + 1);
    const Tensor y = where(below < -1, below, scale) * weight;
    return {y, scale, amin(abs(y) + 1, -1), sum(x * x, -1) + x.select(-1, 0)};
  };
  const auto compiled = compile(function);
  for (const Tensor& x : {noise({33}), noise({40, 40}), noise({2, 19, 64}), noise({1, 4096}),
                          noise({700, 3}).transpose(0, 1), noise({3, 2, 50}).transpose(0, 1)}) {
    const Tensor weight = noise({x.size(-1)});
    const Tensors actual = compiled(x, weight);
    const Tensors expected = function(x, weight);
    for (std::size_t i = 0; i < 4; ++i) EXPECT_TRUE(matches(actual[i], expected[i], rounding));
  }
  EXPECT_LE(compiled.plan(noise({2, 40}), noise({40})).kernel_count(), 3);
}

TEST_P(Compile, PutsWhatFollowsAProductInItsStore) {
  const auto dense = [](const Tensor& x, const Tensor& weight, const Tensor& skip) {
    return relu(matmul(x, weight) * 0.125 + skip);
  };
  const auto compiled = compile(dense);
  // The longest sum is cut into slices, and the last skip cannot be seen as one matrix.
  for (const auto& [depth, columns, skip] :
       {std::tuple{9, 20, Shape{2, 5, 20}}, {9, 1, {2, 5, 1}}, {1200, 20, {20}}, {9, 20, {5, 1}}}) {
    const Tensors in = {noise({2, 5, depth}), noise({depth, columns}), noise(skip)};
    EXPECT_TRUE(matches(compiled(in), dense(in[0], in[1], in[2]), rounding));
    EXPECT_EQ(compiled.plan(in).kernel_count(), 1);
  }

  const auto block = [](const Tensor& x, const Tensor& weight) {
    return tanh(conv2d(x, weight, {.padding = 1, .groups = 2}) + x);
  };
  const Tensors in = {noise({2, 4, 5, 6}), noise({4, 2, 3, 3})};
  const auto fused = compile(block);
  EXPECT_TRUE(matches(fused(in), block(in[0], in[1]), rounding));
  const Profiler profiler;
  fused(in).to(Device());
  const auto is_launch = [](const ProfileRow& row) { return row.activity == Activity::launch; };
  EXPECT_EQ(std::ranges::count_if(profiler.rows(), is_launch), device().is_cpu() ? 0 : 1);
}

TEST_P(Compile, DrawsWhatEagerCodeDraws) {
  const auto function = [](const Tensor& x) { return dropout(x, 0.5) + rand_like(x); };
  const auto compiled = compile(function);
  const Tensor x = noise({64});
  manual_seed(3);
  Tensors draws;
  for (int call = 0; call < 5; ++call) draws.push_back(compiled(x));
  manual_seed(3);
  for (const Tensor& draw : draws) EXPECT_TRUE(matches(draw, function(x), rounding));
  EXPECT_FALSE(matches(draws[3], draws[4]));

  const auto seeded = [] { return rand({4}, {.device = device(), .generator = Generator(3)}); };
  const auto anew = compile(seeded);
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(matches(anew(), seeded()));
}

TEST_P(Compile, TakesOffsetsAtRunTimeAndSeesAliasing) {
  const auto compiled = compile([](const Tensor& a, const Tensor& b) {
    a.add_(1);
    return a * b;
  });
  const Tensor x = tensor({0., 1., 2., 3., 4., 5.}, {.device = device()});
  EXPECT_TRUE(has_values(compiled(x.narrow(0, 0, 2), x.narrow(0, 4, 2)), {4, 10}));
  EXPECT_TRUE(has_values(compiled(x.narrow(0, 4, 2), x.narrow(0, 2, 2)), {10, 18}));
  EXPECT_EQ(compiled.cache().statistics().misses, 1);
  EXPECT_TRUE(has_values(compiled(x.narrow(0, 2, 2), x.narrow(0, 3, 2)), {12, 20}));
  EXPECT_TRUE(has_values(x, {1, 2, 3, 4, 5, 6}));
}

TEST_P(Compile, GivesOutputsTheAliasesOfAnEagerCall) {
  const Tensor captured = ones({2, 3}, {.device = device()});
  const auto compiled = compile([&](const Tensor& x) {
    return Tensors{x.transpose(0, 1), captured, captured * 2, x + 1, x + 1};
  });
  const Tensor x = zeros_like(captured);
  const Tensors first = compiled(x);
  const Tensors second = compiled(x);
  EXPECT_TRUE(first[0].shares_storage(x));
  EXPECT_TRUE(first[1].shares_storage(captured));
  first[2].fill_(7);
  first[3].fill_(7);
  EXPECT_TRUE(matches(first[4], captured));
  EXPECT_TRUE(matches(second[2], full_like(captured, 2)));
  EXPECT_TRUE(matches(second[3], captured));
}

TEST_P(Compile, FusesPastAnEpilogueThatMovedAboveAWrite) {
  const Tensor weight = noise({16, 16});
  const Tensor wider = noise({2, 8, 16});
  const Tensor counter = zeros({1}, {.device = device()});
  const auto function = [&](const Tensor& x) {
    const Tensor product = matmul(x, weight);
    counter.add_(1);
    return relu(product) + wider;
  };
  const Tensor x = noise({8, 16});
  EXPECT_TRUE(matches(compile(function)(x), function(x), rounding));
}

TEST(Compiling, ChangesNoVersionWhileItTraces) {
  const Tensor weight = tensor({3.F}).requires_grad_();
  const Tensor loss = sum(weight * weight);
  const auto step = compile([&](const Tensor& x) {
    const NoGrad no_grad;
    weight.sub_(x);
  });
  step.prepare({weight.spec()});
  EXPECT_TRUE(has_values(backward(loss)[weight], {6}));

  const auto stale = compile([&](const Tensor& x) {
    const Tensor square = sum(weight * weight);
    step(x);
    return backward(square)[weight];
  });
  EXPECT_TRUE(throws([&] { stale(ones({1})); }, ErrorKind::autograd, {"changed in place"}));
}

TEST_P(Compile, SeesAWriteToAnInputThatItAlsoCaptured) {
  const Tensor state = ones({2}, {.device = device()});
  const auto compiled = compile([&](const Tensor& x) {
    x.add_(1);
    return x + state * 1;
  });
  EXPECT_TRUE(has_values(compiled(ones_like(state)), {3, 3}));
  EXPECT_TRUE(has_values(compiled(state), {4, 4}));
}

TEST_P(Compile, GivesTheGradientsOfInputsAndCapturedWeights) {
  const nn::Linear layer(5, 3);
  layer.to(device());
  const auto function = [&](const Tensor& x) { return tanh(layer(x)) * sum(x); };
  const auto compiled = compile(function);
  for (int call = 0; call < 2; ++call) {
    const Tensor x = noise({4, 5}).requires_grad_();
    const Gradients actual = backward(sum(compiled(x * 2) * compiled(x)));
    const Gradients expected = backward(sum(function(x * 2) * function(x)));
    for (const Tensor& source : {x, layer.weight, layer.bias}) {
      EXPECT_TRUE(matches(actual[source], expected[source], {.rtol = 1e-3, .atol = 1e-3}));
    }
  }
  EXPECT_FALSE(compile(function, {.inference = true})(noise({4, 5})).requires_grad());
}

TEST_P(Compile, RefusesAGradientThatWouldBeWrong) {
  const auto compiled = compile([](const Tensor& x) { return sum(x * x); });
  const Tensor x = noise({3}).requires_grad_();
  EXPECT_TRUE(throws([&] { backward(compiled(x), {.create_graph = true}); }, ErrorKind::unsupported,
                     {"inside the function"}));
  const Tensor loss = compiled(x);
  x.detach().fill_(0);
  EXPECT_TRUE(throws([&] { backward(loss); }, ErrorKind::autograd, {"changed in place"}));
}

TEST_P(Compile, CarriesAnInnerBackwardPassPastItsInputs) {
  const Tensor weight = ones({2}, {.device = device(), .requires_grad = true});
  const optim::SGD sgd({weight}, {.lr = 1});
  compile([&](const Tensor& x) { sgd.step(backward(sum(x) + sum(weight))); })(weight * 3);
  EXPECT_TRUE(has_values(weight, {-3, -3}));
}

TEST_P(Compile, FollowsWeightsThatChangeAfterPacking) {
  const nn::Sequential net{nn::Conv1d(3, 9, 1), nn::BatchNorm1d(9), nn::ReLU(), nn::Linear(20, 70),
                           nn::Tanh()};
  net(randn({4, 3, 20}));
  net.to(device());
  net.eval();
  const NoGrad no_grad;
  const auto compiled =
      compile([&](const Tensor& x) { return net(x.to(net.parameters()[0].dtype())); });
  const Tensor x = noise({2, 3, 20});
  EXPECT_TRUE(matches(compiled(x), net(x), rounding));
  EXPECT_GT(compiled.plan(x).constant_bytes(), 0);

  StateDict halved = net.state_dict();
  for (const Tensor& weight : net.parameters()) weight.mul_(0.5);
  EXPECT_TRUE(matches(compiled(x), net(x), rounding));
  for (auto& [name, value] : halved) value = ones_like(value);
  net.load_state_dict(halved);
  EXPECT_TRUE(matches(compiled(x), net(x), rounding));
  EXPECT_EQ(compiled.cache().statistics().misses, 1);
  net.to(DType::bf16);
  EXPECT_TRUE(matches(compiled(x), net(x.to(DType::bf16)), {.atol = 0.05}));
}

TEST_P(Compile, FollowsTheModeOfAModule) {
  const nn::Sequential net{nn::BatchNorm1d(4), nn::Dropout(0.5)};
  net.to(device());
  const auto compiled = compile([&](const Tensor& x) { return net(x); });
  const Tensor x = noise({16, 4});
  const Tensor in_training = compiled(x);
  net.eval();
  EXPECT_TRUE(matches(compiled(x), net(x), rounding));
  EXPECT_FALSE(matches(in_training, net(x), rounding));
}

TEST_P(Compile, PadsBatchesAndLengthsToAFewPlans) {
  const auto function = [](const Tensor& x) { return softmax(x, 1) * 2; };
  const double hidden = -1e30;
  const auto compiled = compile(
      function,
      {.axes = {{"batch", {{0, 0}}, {{0, 0}}}, {"length", {{0, -1, hidden}}, {{0, 1}}, {6, 20}}}});
  for (const int batch : {3, 4, 5, 7}) {
    for (const int length : {1, 6, 7, 20}) {
      const Tensor x = noise({batch, length});
      EXPECT_TRUE(matches(compiled(x), function(x), rounding));
    }
  }
  EXPECT_EQ(compiled.cache().statistics().misses, 4);
  EXPECT_TRUE(throws([&] { compiled(noise({1, 21})); }, ErrorKind::shape, {"'length'", "20"}));

  const Tensor x = zeros({3}, {.device = device()});
  compile([](const Tensor& y) { y.add_(1); }, {.axes = {{"batch", {{0, 0}}}}})(x);
  EXPECT_TRUE(has_values(x, {1, 1, 1}));
}

TEST_P(Compile, DecodesEveryTokenWithOnePlan) {
  const Tensor keys =
      full({1, 2, 8, 4}, std::numeric_limits<float>::quiet_NaN(), {.device = device()});
  const Tensor position = zeros({}, {DType::i64, device()});
  const auto next = compile([&](const Tensor& token) {
    const Tensor turned = rotary_embedding(token, position);
    keys.index_copy_(2, position.view({1}), turned);
    Tensor result = cached_attention(turned, keys, keys, position);
    position.add_(1);
    return result;
  });
  const Tensor tokens = noise({1, 2, 6, 4});
  const Tensor all = rotary_embedding(tokens, arange(6, {.device = device()}));
  const Tensor expected = scaled_dot_product_attention(all, all, all, {.is_causal = true});
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(matches(next(tokens.narrow(2, i, 1)), expected.narrow(2, i, 1), rounding));
  }
  EXPECT_EQ(next.cache().statistics().misses, 1);
}

TEST_P(Compile, TellsOnlyTheCallerWhoseIndexWasWrong) {
  const Tensor table = tensor({1., 2., 3.}, {.device = device()});
  const auto compiled =
      compile([&](const Tensor& index) { return cumsum(index_select(table, 0, index), 0) + 1; },
              {.slots = 1});
  const Tensor good = tensor({2}, {.device = device()});
  const Tensor bad = tensor({3}, {.device = device()});
  std::thread other([&] {
    for (int call = 0; call < 10; ++call) {
      EXPECT_TRUE(throws([&] { compiled.submit(bad).completion.wait(); }, ErrorKind::index, {}));
    }
  });
  for (int call = 0; call < 10; ++call) EXPECT_TRUE(has_values(compiled(good), {4}));
  other.join();
}

TEST(Compiling, FusesProductsOfAnySizeRightly) {
  const NoGrad no_grad;
  for (const Shape& size : {Shape{7, 1, 64}, {33, 700, 65}, {130, 90, 517}, {300, 1100, 200}}) {
    const nn::Linear layer(size[1], size[2]);
    const auto function = [&](const Tensor& x, const Tensor& skip) {
      return gelu(layer(x)) + skip;
    };
    const auto compiled = compile(function);
    const Tensors in = {randn({2, size[0], size[1]}), randn({size[0], size[2]})};
    EXPECT_TRUE(matches(compiled(in), function(in[0], in[1]), rounding));
    EXPECT_EQ(compiled.plan(in).kernel_count(), 1);
  }
}

TEST(Compiling, RoundsAndWrapsWhereEagerCodeDoes) {
  const auto wraps = compile([](const Tensor& x) { return (x + x) > x; });
  EXPECT_TRUE(has_values(wraps(tensor({200, 1}, {DType::u8})), {0, 1}));
  const auto rounds = compile([](const Tensor& x) { return x.to(DType::bf16).to(DType::f32) + 0; });
  EXPECT_TRUE(has_values(rounds(tensor({257.})), {256}));

  const auto overflows = compile([](const Tensor& x) -> Tensors {
    return {nan_to_num(x * x), isfinite(x * 300), (x * 400).to(DType::f32)};
  });
  const Tensors results = overflows(tensor({300.}, {DType::f16}));
  EXPECT_TRUE(has_values(results[0], {65504}));
  EXPECT_TRUE(has_values(results[1], {0}));
  EXPECT_TRUE(has_values(results[2], {std::numeric_limits<double>::infinity()}));
}

TEST(Compiling, SeesAWriteThroughAnAliasOfAPaddedInput) {
  const Tensor x = zeros({5});
  const CompileOptions options = {.axes = {{"size", {{0, 0}, {1, 0}}, {{0, 0}}}}};
  const auto by_input = [](const Tensor& a, const Tensor& b) { return a.add_(1) + b; };
  EXPECT_TRUE(matches(compile(by_input, options)(x, x), full({5}, 2.0)));
  const auto by_capture = [&](const Tensor& a, const Tensor& b) {
    a.add_(1);
    return a * sum(x) + b;
  };
  EXPECT_TRUE(matches(compile(by_capture, options)(x, zeros({5})), full({5}, 20.0)));
}

TEST(Compiling, KeepsABoundedNumberOfTheConstantsOfALongLoop) {
  const Tensor start = ones({64});
  const auto compiled = compile([&](Tensor x) {
    Tensor term = start;
    for (int round = 0; round < 1000; ++round) x = x + (term = -term) * round;
    return x;
  });
  EXPECT_TRUE(matches(compiled(zeros({64})), full({64}, 500.0)));
  EXPECT_LE(compiled.plan(zeros({64})).constant_bytes(), 100 * 64 * 4);
}

TEST(Compiling, SeesWritesThroughBorrowedMemory) {
  std::array<float, 2> values = {1, 2};
  const Tensor borrowed = from_blob(values.data(), DType::f32, {2});
  const auto compiled = compile([&] { return borrowed * 2 + 1; });
  EXPECT_TRUE(has_values(compiled(), {3, 5}));
  values[0] = 4;
  EXPECT_TRUE(has_values(compiled(), {9, 5}));
}

TEST(Compiling, RefusesValuesAndEscapedTensors) {
  Tensor escaped;
  const auto reads = compile([&](const Tensor& x) {
    escaped = x + 1;
    return x * x.item();
  });
  EXPECT_TRUE(throws([&] { reads(ones({})); }, ErrorKind::trace, {"during a trace"}));
  EXPECT_TRUE(
      throws([&] { compile([&] { return escaped + 1; })(); }, ErrorKind::trace, {"escaped"}));
  EXPECT_TRUE(throws([&] { reads(escaped); }, ErrorKind::trace, {"escaped"}));
  EXPECT_TRUE(throws([&] { reads(); }, ErrorKind::argument, {"0 tensors"}));
}

TEST(Compiling, InlinesACompiledFunctionAndExplainsItself) {
  const auto odd = elementwise("say \"hi\"", [](tile::Value x) { return x + 1; });
  const auto inner = compile([&](const Tensor& x) { return odd(x); });
  const auto outer = compile([&](const Tensor& x) { return exp(inner(x)); });
  const Plan plan = outer.prepare({Spec(DType::f32, {2})});
  EXPECT_EQ(plan.explain(),
            "kernels: 1, arena: 0 bytes, constants: 0 bytes\n"
            "  say \"hi\" + exp (in0: f32[2]) -> out0: f32[2]\n");
  EXPECT_NE(plan.graphviz().find(R"(label="say \"hi\" + exp")"), std::string::npos);
  EXPECT_TRUE(has_values(outer(full({2}, -1.)), {1, 1}));
  EXPECT_EQ(outer.cache().statistics().hits, 1);
}

}  // namespace
}  // namespace weft::test::compile_test
