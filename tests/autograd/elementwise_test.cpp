#include <weft/elementwise.h>

#include <cmath>
#include <thread>

#include <weft/autograd.h>
#include <weft/index.h>
#include <weft/ops.h>
#include <weft/tile/shaping.h>

#include "dispatch/recorder.h"
#include "support/expect.h"

namespace weft::elementwise_test {
namespace {

using test::has_values;
using test::throws;
using tile::Values;

const auto snake = elementwise("snake", [](auto x, auto a) { return x + square(sin(a * x)) / a; });
const auto affine = elementwise("affine", [](auto x, auto a, auto b) { return a * x + b; });

Tensor tracked(const NestedList& values) {
  return tensor(values, {.dtype = DType::f64, .requires_grad = true});
}

/// Keeps the ops that are applied.
struct Kept : Recorder {
  void record(std::shared_ptr<const Op> op, const Tensors& /*in*/,
              const Tensors& /*out*/) override {
    ops.push_back(std::move(op));
  }

  std::vector<std::shared_ptr<const Op>> ops;
};

TEST(Elementwise, BroadcastsViewsAndNumbersOnEveryDevice) {
  for (const Device device : Device::all()) {
    SCOPED_TRACE(device);
    const Tensor x = tensor({{9.0, 1.0, 2.0}, {9.0, 3.0, 4.0}}, {.device = device});
    const Tensor view = x.slice(1, 1).transpose(0, 1);
    EXPECT_TRUE(has_values(affine(view, x(0, Slice{1, 3}), 0.5), {1.5, 6.5, 2.5, 8.5}));
    EXPECT_TRUE(has_values(affine(2, 3, view), {7, 9, 8, 10}));
    EXPECT_TRUE(has_values(snake(x(0, 1), 2), {1 + std::pow(std::sin(2.0), 2) / 2}, {1e-6}));
    EXPECT_EQ(affine(x.slice(1, 0, 0), 1, 2).shape(), (Shape{2, 0}));
  }
}

TEST(Elementwise, KeepsTheDtypeOfFloatsAndIntegers) {
  for (const Device device : Device::all()) {
    for (const DType dtype : {DType::u8, DType::i32, DType::i64, DType::bf16, DType::f32}) {
      const Tensor y = affine(tensor({1, 2}, {dtype, device}), 3, 4);
      EXPECT_EQ(y.dtype(), dtype);
      EXPECT_TRUE(has_values(y, {7, 10})) << device << ' ' << dtype;
    }
  }
  const std::int64_t large = std::int64_t{1} << 60;
  EXPECT_EQ(affine(tensor({large}), 1, 1).item<std::int64_t>(), large + 1);
}

TEST(Elementwise, GivesTheTypeThatItsExpressionDoes) {
  const auto positive = elementwise("positive", [](auto x) { return x > 0; });
  const auto half = elementwise("half", [](auto x) { return cast(x, DType::f32) / 2; });
  const auto seven = elementwise("seven", [](auto /*x*/) { return 7; });
  for (const Device device : Device::all()) {
    const Tensor x = tensor({-1, 3}, {.device = device});
    EXPECT_EQ(positive(x).dtype(), DType::boolean);
    EXPECT_TRUE(has_values(positive(x), {0, 1}));
    EXPECT_TRUE(has_values(half(x), {-0.5, 1.5}));
    EXPECT_TRUE(has_values(seven(x), {7, 7}));
  }
  const Tensor x = tracked({1, 2});
  EXPECT_TRUE(has_values(backward(sum(half(x)))[x], {0.5, 0.5}));
  EXPECT_TRUE(has_values(backward(sum(seven(x)))[x], {0, 0}));
}

TEST(Elementwise, TellsApartOneLambdaWithDifferentCaptures) {
  const auto scaler = [](double factor) {
    return elementwise("scale", [factor](auto x) { return x * factor; });
  };
  for (const Device device : Device::all()) {
    EXPECT_TRUE(has_values(scaler(2)(ones({1}, {.device = device})), {2}));
    EXPECT_TRUE(has_values(scaler(5)(ones({1}, {.device = device})), {5}));
  }
}

TEST(Elementwise, TakesAnyNumberOfOperands) {
  const Elementwise weighted("weighted", 70, [](const Values& values) {
    tile::Value total = values[0];
    for (int i = 1; i < 70; ++i) total += values[i] * (i + 1);
    return Values{total};
  });
  Tensors in;
  for (int i = 0; i < 70; ++i) in.push_back(tracked({1}));
  const Tensor y = weighted(std::vector<Operand>(in.begin(), in.end()));
  EXPECT_TRUE(has_values(y, {70 * 71 / 2.0}));
  const Gradients grads = backward(y);
  for (int i = 0; i < 70; ++i) EXPECT_TRUE(has_values(grads[in[i]], {i + 1.0}));
}

TEST(Elementwise, DerivesGradientsToAnyOrder) {
  const Tensors in = {tracked({{0.3, -1.2}, {2.0, 0.7}}), tracked({0.8, 1.5})};
  EXPECT_TRUE(gradcheck([](const Tensors& at) { return snake(at[0], at[1]); }, in, {.order = 3}));
  EXPECT_TRUE(
      gradcheck([](const Tensors& at) { return snake(0.4, at[0]); }, {in[1]}, {.order = 2}));
}

TEST(Elementwise, IsOneOpForwardAndOneForEachGradient) {
  const Tensors in = {tracked({1, 2}), tracked({3, 4})};
  const Tensor weights = ones({2}, {DType::f64});
  Kept kept;
  const Recording recording(kept);
  grad({snake(in[0], in[1])}, in, {.grad_outputs = {weights}});
  std::string names;
  for (const auto& op : kept.ops) names += std::string(op->name()) + ' ';
  EXPECT_EQ(names, "snake snake_backward0 snake_backward1 ");
}

TEST(Elementwise, UsesASuppliedGradientAndDerivesTheHigherOnes) {
  const auto length = elementwise(
      "length", [](auto a, auto b) { return sqrt(a * a + b * b); },
      [](auto a, auto b, auto y, auto g) { return Values{g * a / y, g * b / y}; });
  EXPECT_TRUE(gradcheck([&](const Tensors& at) { return length(at[0], at[1]); },
                        {tracked({{3}, {-1}}), tracked({4, 2})}, {.order = 3}));

  // The derived gradient would be zero.
  const auto quantize = elementwise(
      "quantize", [](auto x, auto step) { return round(x / step) * step; },
      [](auto, auto, auto, auto g) { return Values{g, 0}; });
  for (const Device device : Device::all()) {
    const Tensor x = tensor({0.7, 1.1}, {.device = device, .requires_grad = true});
    const Tensor step = tensor(0.5, {.device = device, .requires_grad = true});
    const Gradients grads = backward(sum(quantize(x, step) * 3));
    EXPECT_TRUE(has_values(grads[x], {3, 3}));
    EXPECT_TRUE(has_values(grads[step], {0}));
  }
}

TEST(Elementwise, RefusesASuppliedGradientThatCannotBeRight) {
  const auto run = [](auto gradient) {
    return [=] { elementwise("cube", [](auto x) { return x * x * x; }, gradient)(ones({1})); };
  };
  EXPECT_TRUE(throws(run([](auto x, auto, auto) { return 3 * x * x; }), ErrorKind::autograd,
                     {"cube: ", "operand 0", "the result's gradient"}));
  EXPECT_TRUE(throws(run([](auto, auto, auto g) { return Values{g, g}; }), ErrorKind::argument,
                     {"gave 2 values, and must give 1"}));
  EXPECT_TRUE(throws(run([](auto, auto, auto g) { return g > 0; }), ErrorKind::dtype,
                     {"is bool, and must be f32"}));
}

TEST(Elementwise, WorksInPlaceAsIfAnOverlappingOperandWereCopied) {
  for (const Device device : Device::all()) {
    const Tensor x = arange(1.0, 5.0, {.device = device});
    const Tensor tail = x.slice(0, 1);
    EXPECT_TRUE(affine.in_place(tail, 10, x.slice(0, 0, 3)).is_same(tail));
    EXPECT_TRUE(has_values(x, {1, 21, 32, 43})) << device;
  }
  EXPECT_TRUE(throws([] { snake.in_place(tracked({1}), 2); }, ErrorKind::autograd, {"snake: "}));
  EXPECT_TRUE(throws([] { snake.in_place(ones({1}), ones({2})); }, ErrorKind::shape, {"f32[2]"}));
  EXPECT_TRUE(throws([] { snake.in_place(std::vector<Operand>{1, 2}); }, ErrorKind::argument,
                     {"destination"}));
}

TEST(Elementwise, OutlivesItsHandleInAGraphAndInARecording) {
  const auto cube = [] { return elementwise("cube", [](auto x) { return x * x * x; }); };
  const Tensor x = tracked({2});
  Tensor y = cube()(x);
  const Tensor slope = grad({y}, {x}, {.create_graph = true})[0];
  y = Tensor();
  EXPECT_TRUE(has_values(grad({slope}, {x})[0], {12}));

  Kept kept;
  {
    const Recording recording(kept);
    cube()(x);
  }
  const Tensor out = empty_like(x);
  ASSERT_TRUE(kept.ops.at(0)->cpu({x}, {out}));
  EXPECT_TRUE(has_values(out, {8}));
}

TEST(Elementwise, ReportsMistakesByName) {
  const Tensor x = ones({2});
  EXPECT_TRUE(throws([&] { snake(x); }, ErrorKind::argument, {"snake: expected 2 operands"}));
  EXPECT_TRUE(throws([&] { snake(x, Tensor()); }, ErrorKind::argument, {"snake: ", "undefined"}));
  EXPECT_TRUE(throws([&] { snake(x, ones({3})); }, ErrorKind::shape, {"snake: ", "[2]", "[3]"}));
  EXPECT_TRUE(throws([&] { snake(x, x.to(DType::f64)); }, ErrorKind::dtype, {"f32", "f64"}));
  EXPECT_TRUE(throws([&] { snake(x > 0, 1); }, ErrorKind::dtype, {"snake: ", "bool"}));
  EXPECT_TRUE(throws([] { affine(tensor({1}), 0.5, 1); }, ErrorKind::dtype, {"affine: ", "0.5"}));
  EXPECT_TRUE(throws([] { snake(tensor({1}), 2); }, ErrorKind::dtype,
                     {"snake: ", "elementwise_test.cpp:", "sin does not take i64"}));
  EXPECT_TRUE(throws([] { Elementwise("hollow", 1, {}); }, ErrorKind::argument, {"hollow"}));
}

TEST(Elementwise, RefusesOperationsOnWholeTiles) {
  const auto refuses = [](auto expression, std::string_view operation) {
    return throws([&] { elementwise("odd", expression)(ones({4})); }, ErrorKind::argument,
                  {"odd: ", operation, "not elementwise"});
  };
  EXPECT_TRUE(refuses([](auto x) { return x + tile::block_id(0); }, "block_id"));
  EXPECT_TRUE(refuses([](auto x) { return sum(broadcast_to(x, {4}), 0); }, "broadcast"));
  EXPECT_TRUE(refuses(
      [](auto x) {
        tile::loop(0, 3, 1, {x}, [&](auto) { x *= x; });
        return x;
      },
      "loop"));
}

TEST(Elementwise, ReportsAFailedCheckOnEveryDevice) {
  const auto root = elementwise("root", [](auto x) {
    tile::check(x >= 0, "expected no negative number");
    return sqrt(x);
  });
  for (const Device device : Device::all()) {
    EXPECT_TRUE(has_values(root(tensor({4.0, 9.0}, {.device = device})), {2, 3}, {1e-6}));
    EXPECT_TRUE(throws([&] { root(tensor({4.0, -1.0}, {.device = device})).to_vector<float>(); },
                       ErrorKind::argument, {"no negative number"}));
  }
}

TEST(Elementwise, IsSharedByThreadsFromItsFirstUse) {
  const auto cube = elementwise("cube", [](auto x) { return x * x * x; });
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Tensor x = tracked({i});
      EXPECT_TRUE(has_values(backward(cube(x))[x], {3.0 * i * i}));
    });
  }
}

}  // namespace
}  // namespace weft::elementwise_test
