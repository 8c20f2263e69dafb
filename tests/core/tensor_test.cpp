#include <type_traits>

#include <weft/ops.h>

#include "core/layout.h"
#include "support/expect.h"

namespace weft::tensor_test {
namespace {

using test::throws;

// An assignment to a temporary either writes, or does not compile.
static_assert(std::is_assignable_v<decltype(Tensor()(0)), Tensor>);
static_assert(!std::is_assignable_v<decltype(Tensor().select(0, 0)), Tensor>);
static_assert(!std::is_assignable_v<decltype(Tensor()(Tensor())), Tensor>);
static_assert(sizeof(Tensor) == sizeof(void*));

TEST(Tensor, IsAHandle) {
  const Tensor x = zeros({2, 3});
  Tensor same;
  same = x;
  same.fill_(4);
  EXPECT_TRUE(same.is_same(x));
  EXPECT_EQ(x(1, 2).item(), 4);
  EXPECT_FALSE(x.view({6}).is_same(x));
  EXPECT_TRUE(x.view({6}).shares_storage(x));
}

TEST(Tensor, RefusesUseWhileUndefined) {
  EXPECT_TRUE(throws([] { Tensor().shape(); }, ErrorKind::argument, {"undefined"}));
  EXPECT_TRUE(throws([] { exp(Tensor()); }, ErrorKind::argument, {"exp: ", "undefined"}));
  EXPECT_TRUE(throws([] { softmax(Tensor(), 0); }, ErrorKind::argument, {"softmax: "}));
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_EQ(zeros(Shape(max_rank, 1)).dim(), max_rank);
  EXPECT_TRUE(throws([] { zeros(Shape(9, 1)); }, ErrorKind::shape, {"zeros: ", "at most 8 axes"}));
  EXPECT_TRUE(throws([] { zeros(Shape(8, 1)).unsqueeze(0); }, ErrorKind::shape, {"unsqueeze: "}));
  EXPECT_TRUE(throws([] { zeros({2, -1}); }, ErrorKind::shape, {"negative"}));
  EXPECT_TRUE(throws([] { zeros({0, 1LL << 40, 1LL << 40}); }, ErrorKind::shape, {"overflows"}));
  EXPECT_TRUE(throws([] { zeros({}).size(0); }, ErrorKind::shape, {"f32[] has no axis 0"}));
}

TEST(Tensor, TracksOnlyFloatingPointLeaves) {
  EXPECT_TRUE(throws([] { arange(3).requires_grad_(); }, ErrorKind::dtype, {"i64[3]"}));
  const Tensor result = ones({2}, {.requires_grad = true}) * 2;
  EXPECT_FALSE(result.is_leaf());
  EXPECT_TRUE(throws([&] { result.requires_grad_(false); }, ErrorKind::autograd, {"detach()"}));
}

TEST(Device, IsNamedByText) {
  EXPECT_EQ(Device("cpu"), Device());
  EXPECT_EQ(to_string(Device("cuda:1")), "cuda:1");
  EXPECT_EQ(to_string(Device("vulkan")), "vulkan:0");
  EXPECT_EQ(Device::all().front(), Device());
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:999", "cpu:1"}) {
    EXPECT_TRUE(throws([&] { Device{name}; }, ErrorKind::device, {"is not a device"})) << name;
  }
}

TEST(Device, ThatIsAbsentHoldsNoTensor) {
  const Device absent("metal:200");
  EXPECT_TRUE(throws([&] { zeros({1}, {.device = absent}); }, ErrorKind::device, {"metal:200"}));
  EXPECT_TRUE(throws([&] { zeros({1}).to(absent); }, ErrorKind::device, {"to: ", "metal:200"}));
}

TEST(Layout, FindsOverlapOnlyWhereElementsShareMemory) {
  const auto overlaps = [](const Shape& shape, const Shape& strides) {
    Spec spec(DType::f32, shape);
    spec.strides = strides;
    return overlaps_itself(spec);
  };
  EXPECT_FALSE(overlaps({3, 4}, {1, 3}));
  EXPECT_FALSE(overlaps({1, 4}, {0, 2}));
  EXPECT_FALSE(overlaps({3, 2}, {2, 3}));  // 0 3 2 5 4 7
  EXPECT_TRUE(overlaps({4, 3}, {2, 3}));   // 6 comes twice.
  EXPECT_TRUE(overlaps({2, 4}, {0, 1}));
  EXPECT_TRUE(overlaps({3, 3}, {2, 1}));
}

}  // namespace
}  // namespace weft::tensor_test
