// What each part of the language means, against values worked out by hand.

#include <cmath>
#include <limits>
#include <thread>

#include <weft/grad_mode.h>

#include "dispatch/recorder.h"
#include "tile/on_each_device.h"

namespace weft::kernel_test {
namespace {

using test::has_values;
using test::throws;
using tile::In;
using tile::Out;
using tile::Value;

class TileKernel : public test::OnEachDevice {};

const tile::Kernel copy_box("copy_box", [](Out y, In x, tile::Scalar<std::int64_t> row,
                                           tile::Scalar<std::int64_t> column) {
  y.store({0, 0}, x.load({row, column}, {2, 4}, 9));
});

TEST_P(TileKernel, LoadsFillWhatIsOutsideTheTensor) {
  const Tensor x = put(arange(6.0)).view({3, 2}).transpose(0, 1);  // 0 2 4 / 1 3 5
  const Tensor y = blank({2, 4});
  copy_box.launch({1}, y, x, 0, 0);
  EXPECT_TRUE(has_values(y, {0, 2, 4, 9, 1, 3, 5, 9}));
  copy_box.launch({1}, y, x, -1, -2);
  EXPECT_TRUE(has_values(y, {9, 9, 9, 9, 9, 9, 0, 2}));
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t far :
       {Limits::min(), -(std::int64_t{1} << 32), std::int64_t{1} << 32, Limits::max()}) {
    copy_box.launch({1}, y.zero_(), x, 0, far);
    EXPECT_TRUE(has_values(y, std::vector<double>(8, 9))) << far;
  }
  copy_box.launch({1}, y.zero_(), blank({0, 3}), -1, 0);
  EXPECT_TRUE(has_values(y, std::vector<double>(8, 9)));
}

TEST_P(TileKernel, StoresTouchNothingOutsideTheView) {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64}) {
    const Tensor whole = blank({3, 5}, dtype);
    copy_box.launch({1}, whole(Slice{1, 2}, Slice{1, 4, 2}), put(arange(1.0, 9.0)).view({2, 4}), 0,
                    0);
    EXPECT_TRUE(has_values(whole, {0, 0, 0, 0, 0, 0, 1, 0, 2, 0, 0, 0, 0, 0, 0})) << dtype;
  }
}

TEST_P(TileKernel, GatherAndScatterPassOverCoordinatesOutOfRange) {
  const tile::Kernel kernel("move", [](Out picked, Out placed, In x, In index) {
    const Value at = index.load({0}, {4});
    picked.store({0}, x.gather({at}, -1));
    placed.scatter({at}, tile::arange(4) + 1, at != 0);
  });
  const Tensor picked = blank({4});
  const Tensor placed = blank({5});
  kernel.launch({1}, picked, placed(Slice{1, 4}), put(tensor({10.0, 20.0, 30.0})),
                put(tensor({2, -1, 3, 0})));
  EXPECT_TRUE(has_values(picked, {30, -1, -1, 10}));
  EXPECT_TRUE(has_values(placed, {0, 0, 0, 1, 0}));
}

TEST_P(TileKernel, AtomicAddsLoseNothing) {
  const tile::Kernel count("count", [](Out bins) {
    bins.atomic_add({tile::arange(64) % 4}, 1);
    bins.atomic_add({0}, 100);
  });
  for (const DType dtype : {DType::f32, DType::i32, DType::i64}) {
    const Tensor bins = blank({3}, dtype);
    count.launch({20, 5, 3}, bins);
    EXPECT_TRUE(has_values(bins, {34800, 4800, 4800})) << dtype;
  }
}

TEST_P(TileKernel, EachBlockOfTheGridRunsOnce) {
  const tile::Kernel mark("mark", [](Out y) {
    const tile::Values at = {tile::block_id(0), tile::block_id(1), tile::block_id(2)};
    y.store(at, y.load(at, {}) + at[0] * 35 + at[1] * 7 + at[2]);
  });
  const Tensor y = blank({300, 5, 7}, DType::i64);
  mark.launch({300, 5, 7}, y);
  mark.launch({300, 0}, y);
  EXPECT_TRUE(test::matches(y.flatten(), arange(10500)));
}

TEST_P(TileKernel, ReducesScansAndMultiplies) {
  const tile::Kernel kernel("combine", [](Out y, In x) {
    const Value v = x.load({0, 0}, {2, 2});
    const tile::Values results = {
        sum(v, 0),    prod(v, 1),       amax(v, -1),  cast(all(v > 1, 1), v.dtype()),
        cumsum(v, 0), cummin(5 - v, 1), transpose(v), dot(v, v, 100)};
    for (int i = 0; i < std::ssize(results); ++i)
      y.store({i, 0, 0}, broadcast_to(results[i], {2, 2}));
  });
  for (const DType dtype : {DType::bf16, DType::i32}) {
    const Tensor y = blank({8, 2, 2}, dtype);
    kernel.launch({1}, y, put(tensor({{1, 2}, {3, 4}}, {dtype})));
    EXPECT_TRUE(has_values(y, {4, 6, 4, 6, 2, 2, 12, 12, 2, 2, 4, 4, 0,   0,   1,   1,
                               1, 2, 4, 6, 4, 3, 2,  1,  1, 3, 2, 4, 107, 110, 115, 122}));
  }
}

TEST_P(TileKernel, LoopsPassOnAllCarriedValuesAtOnce) {
  const tile::Kernel fibonacci("fibonacci", [](Out y) {
    Value a = tile::zeros({32}, DType::i64);
    Value b = tile::arange(32);
    tile::loop(0, tile::block_id(0) * 3, 2, {a, b}, [&](Value) { a = std::exchange(b, a + b); });
    tile::loop(0, 3, 1, {a, b}, [&](Value) { std::swap(a, b); });
    y.store({tile::block_id(0), 0}, b);
  });
  const Tensor y = blank({5, 32}, DType::i64);
  fibonacci.launch({5}, y);
  EXPECT_TRUE(test::matches(y, tensor({{0}, {1}, {2}, {5}, {8}}) * arange(32)));
}

TEST_P(TileKernel, BranchesNestInLoops) {
  const tile::Kernel collatz("collatz", [](Out y) {
    Value n = cast(tile::block_id(0) + 5, DType::i64);
    Value odd_steps = tile::zeros({}, DType::i32);
    tile::loop(0, 4, 1, {n, odd_steps}, [&](Value) {
      tile::branch(
          n % 2 == 0, {n, odd_steps}, [&] { n = n >> 1; },
          [&] {
            n = 3 * n + 1;
            odd_steps += 1;
          });
    });
    tile::branch(n > 2, {},
                 [&] { y.store({tile::block_id(0)}, n * 10 + cast(odd_steps, DType::i64)); });
  });
  const Tensor y = blank({3});
  collatz.launch({3}, y);
  EXPECT_TRUE(has_values(y, {0, 162, 172}));  // 5 16 8 4 2; 6 3 10 5 16; 7 22 11 34 17
}

TEST_P(TileKernel, ABlockSeesItsOwnWrites) {
  const tile::Kernel reverse("reverse", [](Out x) {
    const Value before = x.load({0}, {512});
    x.store({0}, before + 1);
    x.store({0}, x.gather({511 - tile::arange(512)}) * 1000 + before);
  });
  const Tensor x = put(arange(512));
  reverse.launch({1}, x);
  EXPECT_TRUE(test::matches(x, (512 - arange(512)) * 1000 + arange(512)));
}

TEST_P(TileKernel, AnInputThatOverlapsAnOutputIsReadAsItWas) {
  const Tensor x = put(arange(9.0));
  const tile::Kernel shift("shift", [](Out to, In from) {
    to.store({tile::block_id(0)}, from.load({tile::block_id(0)}, {}));
  });
  shift.launch({8}, x(Slice{1}), x);
  EXPECT_TRUE(has_values(x, {0, 0, 1, 2, 3, 4, 5, 6, 7}));
}

TEST_P(TileKernel, IntegersMeanTheSameEverywhere) {
  const tile::Kernel kernel("integers", [](Out y, In x) {
    const Value a = x.load({0, 0}, {4});
    const Value b = x.load({1, 0}, {4});
    const tile::Values results = {a / b, a % b, a << b, a >> b,
                                  bit_cast(cast(b, DType::f32), DType::i32) >> 23};
    for (int i = 0; i < std::ssize(results); ++i) y.store({i, 0}, results[i]);
  });
  constexpr double least = -0x1p31;
  const Tensor y = blank({5, 4}, DType::i32);
  kernel.launch({1}, y, put(tensor({{-7, 7, least, 1}, {2, 0, -1, 33}}, {DType::i32})));
  EXPECT_TRUE(
      has_values(y, {-3, 0, least, 0, -1, 0, 0, 1, -28, 7, 0, 2, -2, 7, -1, 0, 128, 0, -129, 132}));
}

TEST_P(TileKernel, AFailedCheckIsAnErrorWithItsMessage) {
  const tile::Kernel guarded("guarded", [](Out y, In x) {
    const Value v = x.load({0}, {64}, 1);
    check(v > 0, "expected \"positive\" {values}", ErrorKind::arithmetic);
    y.store({0}, sqrt(v));
  });
  const auto run = [&](double last) {
    const Tensor y = blank({2});
    guarded.launch({1}, y, put(tensor({4.0, last})));
    return y.to_vector<float>();
  };
  EXPECT_TRUE(
      throws([&] { run(-1); }, ErrorKind::arithmetic, {"guarded: expected \"positive\" {values}"}));
  EXPECT_EQ(run(9), (std::vector<float>{2, 3}));
}

TEST_P(TileKernel, IsBuiltOncePerVariant) {
  int builds = 0;
  const tile::Kernel scale("scale",
                           [&](Out y, In offset, tile::Number factor, tile::Constant width) {
                             ++builds;
                             const Value v = y.load({0}, {width}) * factor;
                             y.store({0}, offset.defined() ? v + offset.load({0}, {width}) : v);
                           });
  scale.precompile(Spec(DType::f32, {1}, GetParam()), Tensor(), 0, 4);
  const Tensor y = put(ones({5}));
  scale.launch({1}, y, Tensor(), 0.5, 4);
  scale.launch({1}, y(Slice{.step = 4}), Tensor(), 4, 4);
  EXPECT_EQ(builds, 1);
  scale.launch({1}, y, y, 2, 2);
  EXPECT_EQ(builds, 2);
  EXPECT_TRUE(has_values(y, {6, 1.5, 0.5, 0.5, 4}));
}

TEST_P(TileKernel, IsSharedByThreads) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([id, device = GetParam()] {
      const Tensor y = zeros({1, 1}, {DType::i16, device});
      copy_box.launch({1}, y, arange(4, {DType::i16}).view({1, 4}).to(device), 0, id);
      EXPECT_EQ(y.item(), id);
    });
  }
}

TEST_P(TileKernel, FromABuilderTakesJustItsOwnParameters) {
  tile::Builder builder("axpy");
  const Out y = builder.output(DType::f32, 1);
  const Value old = y.load({0}, {4});
  const Value a = builder.scalar(DType::f32);
  y.store({0}, old + a * builder.input(DType::f32, 1).load({0}, {4}));
  const tile::Kernel axpy = builder.finish();

  const Tensor target = put(ones({3}));
  axpy.launch({1}, target, 2, put(arange(3.0)));
  EXPECT_TRUE(has_values(target, {1, 3, 5}));
  EXPECT_TRUE(throws([&] { axpy.launch({1}, target, 2, put(arange(3))); }, ErrorKind::dtype,
                     {"axpy: argument 2 must be f32 of rank 1, got i64"}));
}

INSTANTIATE_TEST_SUITE_P(, TileKernel, testing::ValuesIn(Device::all()), TileKernel::name_of);

TEST(TileLaunch, RefusesArgumentsThatDoNotFit) {
  const Tensor y = zeros({2, 4});
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, y); }, ErrorKind::argument, {"copy_box: ", "takes 4"}));
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, 1, 0, 0); }, ErrorKind::argument, {"argument 1"}));
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, y, y, 0); }, ErrorKind::argument, {"argument 2"}));
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, y, 0.5, 0); }, ErrorKind::dtype, {"i64, got 0.5"}));
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, y.spec(), 0, 0); }, ErrorKind::argument, {"Spec"}));
  EXPECT_TRUE(
      throws([&] { copy_box.launch({1}, y, Tensor(), 0, 0); }, ErrorKind::argument, {"undefined"}));
  for (const Shape& grid : {Shape{}, Shape{-1}, Shape{1, 1, 1, 1}, Shape{1LL << 40, 1LL << 40}}) {
    EXPECT_TRUE(
        throws([&] { copy_box.launch(grid, y, y, 0, 0); }, ErrorKind::shape, {"copy_box: "}));
  }
  EXPECT_TRUE(throws([&] { copy_box.launch({1}, y(0).expand({2, 4}), y, 0, 0); },
                     ErrorKind::argument, {"broadcast"}));
  y.requires_grad_();
  EXPECT_TRUE(throws([&] { copy_box.launch({1}, y, y, 0, 0); }, ErrorKind::autograd, {"tracked"}));
}

TEST(TileLaunch, IsRecordedLikeAnyOp) {
  struct Last : Recorder {
    void record(std::shared_ptr<const Op> applied, const Tensors& /*in*/,
                const Tensors& /*out*/) override {
      op = std::move(applied);
    }
    std::shared_ptr<const Op> op;
  } last;
  const Tensors in = {zeros({1, 1}), ones({1, 1})};
  {
    const Recording recording(last);
    copy_box.launch({1}, in[0], in[1], 0, 0);
  }
  EXPECT_EQ(in[0].item(), 0);
  EXPECT_TRUE(last.op->portable(in, {}));
  EXPECT_EQ(in[0].item(), 1);
}

}  // namespace
}  // namespace weft::kernel_test
