#include <array>
#include <cmath>
#include <limits>
#include <sstream>

#include <weft/grad_mode.h>
#include <weft/ops.h>

#include "support/expect.h"

namespace weft::creation_test {
namespace {

using test::has_values;
using test::throws;

TEST(Creation, NestedListsGiveTheShapeAndTheDtype) {
  EXPECT_EQ(to_string(tensor({{1, 2, 3}, {4, 5, 6}}).spec()), "i64[2, 3]");
  EXPECT_EQ(to_string(tensor({{1}, {2.5}}).spec()), "f32[2, 1]");
  EXPECT_EQ(to_string(tensor({true}).spec()), "bool[1]");
  EXPECT_EQ(to_string(tensor(2.5).spec()), "f32[]");
  EXPECT_EQ(to_string(tensor({}).spec()), "f32[0]");
  EXPECT_EQ(to_string(tensor({{}, {}}).spec()), "f32[2, 0]");
  EXPECT_EQ(tensor({(1LL << 62) + 1}).item<std::int64_t>(), (1LL << 62) + 1);
  EXPECT_TRUE(throws([] { tensor({{1, 2}, {3}}); }, ErrorKind::shape, {"tensor: ", "ragged"}));
  EXPECT_TRUE(throws([] { tensor({1, {2, 3}}); }, ErrorKind::shape, {"ragged"}));
  EXPECT_TRUE(throws([] { tensor({300}, {DType::u8}); }, ErrorKind::dtype, {"300", "u8"}));
}

TEST(Creation, ArraysAreCopied) {
  std::array<std::int16_t, 4> values = {1, 2, 3, 4};
  const Tensor x = tensor(std::span(values), {2, 2});
  values[0] = 9;
  EXPECT_EQ(to_string(x.spec()), "i16[2, 2]");
  EXPECT_TRUE(has_values(x, {1, 2, 3, 4}));
  EXPECT_EQ(tensor(values, {.dtype = DType::f16}).dtype(), DType::f16);
  EXPECT_TRUE(throws([&] { tensor(values, {3, 2}); }, ErrorKind::shape, {"4 values", "[3, 2]"}));
}

TEST(Creation, BorrowedMemoryIsSharedAndItsOwnerKeptAlive) {
  auto memory = std::make_shared<std::array<float, 6>>(std::array<float, 6>{0, 1, 2, 3, 4, 5});
  const std::weak_ptr<void> watcher = memory;
  Tensor x = from_blob(memory->data(), {3, 2}, {.strides = {1, 3}, .owner = memory});
  x(0, 1) = 30;
  EXPECT_EQ((*memory)[3], 30);
  memory.reset();
  EXPECT_TRUE(has_values(x, {0, 30, 1, 4, 2, 5}));
  x = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(Creation, BorrowedMemoryMustBeUsable) {
  alignas(8) std::byte memory[16] = {};
  EXPECT_TRUE(
      throws([&] { from_blob(memory + 1, DType::f32, {2}); }, ErrorKind::argument, {"aligned"}));
  EXPECT_TRUE(throws([] { from_blob(nullptr, DType::f32, {2}); }, ErrorKind::argument, {"null"}));
  EXPECT_TRUE(
      throws([&] { from_blob(memory, DType::u8, {2}, {{-1}}); }, ErrorKind::argument, {"stride"}));
  EXPECT_EQ(sum(from_blob(nullptr, DType::f32, {0})).item(), 0);
}

TEST(Creation, RangesAreExactAtTheirEnds) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_TRUE(has_values(arange(5, -1, -2), {5, 3, 1}));
  EXPECT_TRUE(has_values(arange(0, 1, 0.25), {0, 0.25, 0.5, 0.75}));
  EXPECT_EQ(arange(3, 3).numel(), 0);
  EXPECT_EQ(arange(most - 2, most).to_vector<std::int64_t>(), (std::vector{most - 2, most - 1}));
  EXPECT_EQ(arange(-most, most, most).to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{-most, 0}));
  EXPECT_EQ(linspace(0.1, 0.7, 7, {DType::f64})(-1).item(), 0.7);
  EXPECT_TRUE(has_values(linspace(2, 9, 1), {2}));
}

TEST(Creation, RangesThatCannotBeMadeAreRefused) {
  EXPECT_TRUE(throws([] { arange(0, 5, 0); }, ErrorKind::argument, {"arange: "}));
  EXPECT_TRUE(throws([] { arange(5, 0); }, ErrorKind::argument, {"from 5 to 0"}));
  EXPECT_TRUE(throws([] { arange(NAN); }, ErrorKind::argument, {"nan"}));
  EXPECT_TRUE(throws([] { arange(1e300); }, ErrorKind::shape, {"too many"}));
  EXPECT_TRUE(throws([] { arange(300, {DType::u8}); }, ErrorKind::dtype, {"299", "u8"}));
  EXPECT_TRUE(throws([] { arange(0, 2, 0.5, {DType::i32}); }, ErrorKind::dtype, {"0.5"}));
  EXPECT_TRUE(throws([] { linspace(0, 1, -1); }, ErrorKind::shape, {"linspace: "}));
}

TEST(Reading, ConvertsButNeverWrapsAnItem) {
  EXPECT_EQ(tensor(2.75).item<int>(), 2);
  EXPECT_EQ(tensor({0, 3}).to_vector<bool>(), (std::vector{false, true}));
  EXPECT_TRUE(throws([] { tensor(1LL << 40).item<int>(); }, ErrorKind::dtype, {"item: ", "i32"}));
  EXPECT_TRUE(throws([] { tensor(NAN).item<int>(); }, ErrorKind::dtype, {"nan"}));
  EXPECT_TRUE(throws([] { ones({2}).item(); }, ErrorKind::shape, {"item: ", "f32[2]"}));
}

TEST(Reading, ASpanIsTheTensorsOwnMemory) {
  const Tensor x = zeros({2, 2});
  x(1).span<float>()[1] = 7;
  EXPECT_TRUE(has_values(x, {0, 0, 0, 7}));
  EXPECT_TRUE(throws([&] { x.span<double>(); }, ErrorKind::dtype, {"span: ", "f32", "f64"}));
  EXPECT_TRUE(throws([&] { x.transpose(0, 1).span<float>(); }, ErrorKind::shape, {"contiguous"}));
  x.requires_grad_();
  EXPECT_EQ(x.span<const float>()[3], 7);
  EXPECT_TRUE(throws([&] { x.span<float>(); }, ErrorKind::autograd, {"const"}));
}

TEST(Printing, FollowsPyTorch) {
  EXPECT_EQ(to_string(tensor({{1.5, -2}, {30, NAN}})),
            "tensor([[ 1.5000, -2.0000],\n        [30.0000,     nan]])");
  EXPECT_EQ(to_string(tensor({1e-6, 1}, {DType::f64})),
            "tensor([1.0000e-06, 1.0000e+00], dtype=f64)");
  EXPECT_EQ(to_string(ones({}, {.requires_grad = true})), "tensor(1., requires_grad=true)");
  EXPECT_EQ(to_string(tensor({true, false})), "tensor([ true, false])");
  EXPECT_EQ(to_string(arange(2).view({2, 1, 1})), "tensor([[[0]],\n\n        [[1]]])");
  EXPECT_EQ(to_string(zeros({0, 3})), "tensor([], shape=[0, 3])");
  EXPECT_EQ((std::ostringstream() << Tensor() << Shape{2, 3}).str(), "tensor(undefined)[2, 3]");
}

TEST(Printing, AbridgesLargeTensorsAndWrapsLongRows) {
  EXPECT_EQ(to_string(arange(2000)), "tensor([   0,    1,    2, ..., 1997, 1998, 1999])");
  EXPECT_EQ(to_string(tensor({7}).expand({1LL << 50, 1})),
            "tensor([[7],\n        [7],\n        [7],\n        ...,\n        [7],\n        [7],\n"
            "        [7]])");
  EXPECT_EQ(to_string(arange(10, 30)),
            "tensor([10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,\n"
            "        28, 29])");
}

}  // namespace
}  // namespace weft::creation_test
