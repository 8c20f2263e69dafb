#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::subscript_test {
namespace {

/// Element [i][j][k] is 12 i + 4 j + k.
Tensor box() { return arange(24).reshape({2, 3, 4}); }

TEST(Subscript, IntegersSlicesAndNewAxesGiveViews) {
  const Tensor x = box();
  EXPECT_TRUE(matches(x(1, -1), tensor({20, 21, 22, 23})));
  EXPECT_TRUE(matches(x(ellipsis, 1), tensor({{1, 5, 9}, {13, 17, 21}})));
  EXPECT_TRUE(matches(x(0, Slice{1}, Slice{.step = 3}), tensor({{4, 7}, {8, 11}})));
  EXPECT_EQ(x(new_axis, 0, ellipsis, new_axis).shape(), (Shape{1, 3, 4, 1}));
  EXPECT_EQ(x(0, 0, 0, ellipsis).shape(), Shape{});
  EXPECT_TRUE(x(1, Slice{}, new_axis).shares_storage(x));
}

TEST(Subscript, AssigningToAViewWrites) {
  const Tensor x = zeros({2, 3});
  x(0) = tensor({1.0, 2.0, 3.0});
  x(1, Slice{1}) = 9;
  x(0, Slice{1}) = x(0, Slice{.stop = 2});
  EXPECT_TRUE(has_values(x, {1, 1, 2, 0, 9, 9}));
}

template <class T>
constexpr bool can_be_changed =
    requires(Tensor y) { std::declval<T>() = y; } ||
    requires { std::declval<T>() = std::declval<T>(); } || requires { std::declval<T>() += 1; } ||
    requires { std::declval<T>() -= 1; } || requires { std::declval<T>() *= 1; } ||
    requires { std::declval<T>() /= 1; };

TEST(Subscript, ACopyCannotBeChangedUntilItHasAName) {
  const Tensor x = arange(4);
  static_assert(can_be_changed<decltype(x(0))> && !can_be_changed<decltype(x(x > 1))>);
  auto picked = x(x > 1);
  picked += 1;
  picked = picked * 2;
  EXPECT_TRUE(has_values(picked, {6, 8}));
  x.index_put_({x > 1}, x(x > 1) + 1);
  EXPECT_TRUE(has_values(x, {0, 1, 3, 4}));
}

TEST(Subscript, TensorsBroadcastAndMayCountFromTheEnd) {
  const Tensor x = box();
  EXPECT_TRUE(matches(x(0, tensor({-1, 0})), tensor({{8, 9, 10, 11}, {0, 1, 2, 3}})));
  EXPECT_TRUE(matches(x(Slice{}, tensor({{0}, {2}}), tensor({1, -1}, {.dtype = DType::i32})),
                      tensor({{{1, 3}, {9, 11}}, {{13, 15}, {21, 23}}})));
  EXPECT_EQ(x(Slice{}, zeros({0}, {.dtype = DType::i64})).shape(), (Shape{2, 0, 4}));
  EXPECT_FALSE(x(tensor({0})).shares_storage(x));
}

TEST(Subscript, SeparatedTensorsPutTheirAxesFirst) {
  const Tensor x = box();
  EXPECT_TRUE(
      matches(x(tensor({0, 1}), Slice{}, tensor({3, 0})), tensor({{3, 7, 11}, {12, 16, 20}})));
  const Tensor five = zeros({5}, {.dtype = DType::i64});
  EXPECT_EQ(x(Slice{}, five, new_axis, five).shape(), (Shape{5, 2, 1}));
}

TEST(Subscript, IntegersDoNotCountAsTensors) {
  const Tensor expected = tensor({{15, 12}, {19, 16}, {23, 20}});
  EXPECT_TRUE(matches(box()(1, Slice{}, tensor({3, 0})), expected));
  EXPECT_TRUE(matches(box()(tensor(1), Slice{}, tensor({3, 0})), expected));
  EXPECT_TRUE(matches(box()(ellipsis, tensor(-1)), box()(ellipsis, -1)));
}

TEST(Subscript, MasksPickWhereTheyHold) {
  const Tensor x = box();
  EXPECT_TRUE(matches(x(x % 10 == 1), tensor({1, 11, 21})));
  EXPECT_TRUE(matches(x(Slice{}, x(0) > 9), tensor({{10, 11}, {22, 23}})));
  EXPECT_TRUE(matches(x(1, tensor({true, false, true}), tensor({0, 3})), tensor({12, 23})));
  EXPECT_EQ(x(tensor(true)).shape(), (Shape{1, 2, 3, 4}));
  EXPECT_EQ(x(0, tensor(false)).shape(), (Shape{0, 3, 4}));
}

TEST(Subscript, RepeatedIndicesSumTheirGradients) {
  const Tensor x = zeros({2, 3}, {.requires_grad = true});
  const Tensor picked = x(tensor({0, 0, -1}), tensor({1, 1, 2}));
  EXPECT_TRUE(has_values(backward(sum(picked))[x], {0, 2, 0, 0, 0, 1}));
}

TEST(Subscript, RefusesWhatDoesNotFit) {
  const Tensor x = box();
  EXPECT_TRUE(throws([&] { x(2); }, ErrorKind::index, {"index", "2"}));
  EXPECT_TRUE(throws([&] { x(0, tensor({0}), tensor({4})); }, ErrorKind::index, {"4", "size 4"}));
  EXPECT_TRUE(throws([&] { x(tensor({-3})); }, ErrorKind::index, {"-3", "size 2"}));
  EXPECT_TRUE(throws([&] { x(0, 0, 0, 0); }, ErrorKind::shape, {"too many"}));
  EXPECT_TRUE(throws([&] { x(ellipsis, ellipsis); }, ErrorKind::argument, {"ellipsis"}));
  EXPECT_TRUE(throws([&] { x(tensor({true})); }, ErrorKind::shape, {"mask", "bool[1]"}));
  EXPECT_TRUE(throws([&] { x(tensor({0.0})); }, ErrorKind::dtype, {"f32"}));
  EXPECT_TRUE(throws([&] { x(tensor({0, 1}), tensor({0, 1, 2})); }, ErrorKind::shape, {"[2]"}));
}

TEST(IndexPut, WritesThroughAnyKindOfIndex) {
  const Tensor x = zeros({2, 3});
  x.index_put_({0, Slice{1}}, tensor({{1.0, 2.0}}));
  EXPECT_TRUE(has_values(x, {0, 1, 2, 0, 0, 0}));
  x.index_put_({Slice{}, tensor({0, -1})}, tensor({{3.0}, {4.0}}));
  EXPECT_TRUE(has_values(x, {3, 1, 3, 4, 0, 4}));
  x.index_put_({x == 3}, tensor({5.0, 6.0}));
  EXPECT_TRUE(has_values(x, {5, 1, 6, 4, 0, 4}));
  x.index_put_({tensor({false, true})}, 7);
  EXPECT_TRUE(has_values(x, {5, 1, 6, 7, 7, 7}));
  x.transpose(0, 1).index_put_({tensor({1, 2}), tensor({0, 1})}, 8);
  EXPECT_TRUE(has_values(x, {5, 8, 6, 7, 7, 8}));
}

TEST(IndexPut, ReadsAnOverlappingSourceFirst) {
  const Tensor x = arange(4);
  EXPECT_TRUE(has_values(x.index_put_({tensor({1, 2, 3, 0})}, x), {3, 0, 1, 2}));
}

TEST(IndexPut, LeavesTheDestinationAloneWhenItFails) {
  const Tensor x = zeros({3});
  const auto refuses = [&](const Tensor& index, const Tensor& source, ErrorKind kind) {
    return throws([&] { x.index_put_({index}, source); }, kind, {"index_put_"});
  };
  EXPECT_TRUE(refuses(tensor({0, 3}), ones({2}), ErrorKind::index));
  EXPECT_TRUE(refuses(tensor({0, 1}), ones({3}), ErrorKind::shape));
  EXPECT_TRUE(refuses(tensor({0, 1}), tensor({1, 1}), ErrorKind::dtype));
  EXPECT_TRUE(refuses(tensor({0}), ones({1}, {.requires_grad = true}), ErrorKind::autograd));
  EXPECT_TRUE(has_values(x, {0, 0, 0}));
}

}  // namespace
}  // namespace weft::test::subscript_test
