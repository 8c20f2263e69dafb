// The structs here are those of DLPack's own header.

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <weft/dlpack.h>
#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::dlpack_test {
namespace {

/// Another library's array: the floats 1 to 6, after one that is not part of it.
struct Foreign {
  Foreign() {
    managed.dl_tensor = {values.data(), {kDLCPU, 0},  2, {kDLFloat, 32, 1}, shape.data(),
                         nullptr,       sizeof(float)};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deletions;
    };
  }

  std::array<float, 7> values = {0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape = {2, 3};
  DLManagedTensor managed = {};
  int deletions = 0;
};

TEST(DLPack, LendsAStridedViewUntilTheDeleterIsCalled) {
  const std::int64_t before = memory::statistics().live_bytes;
  DLManagedTensor* lent =
      to_dlpack(arange(12).to(DType::i16).view({3, 4}).transpose(0, 1)(Slice{1}));
  const DLTensor& array = lent->dl_tensor;
  EXPECT_EQ(array.device.device_type, kDLCPU);
  EXPECT_EQ(std::tuple(array.dtype.code, array.dtype.bits, array.dtype.lanes),
            std::tuple(kDLInt, 16, 1));
  ASSERT_EQ(array.ndim, 2);
  EXPECT_EQ(Shape({array.shape[0], array.shape[1], array.strides[0], array.strides[1]}),
            Shape({3, 3, 1, 4}));
  EXPECT_EQ(static_cast<const std::int16_t*>(array.data)[array.byte_offset / 2 + 2 + 4], 7);
  EXPECT_GT(memory::statistics().live_bytes, before);
  lent->deleter(lent);
  EXPECT_EQ(memory::statistics().live_bytes, before);
}

TEST(DLPack, BorrowsUntilTheLastViewIsGone) {
  Foreign foreign;
  Tensor row = from_dlpack(&foreign.managed)(1);
  EXPECT_TRUE(matches(row, tensor({4.0, 5.0, 6.0})));
  row.mul_(10);
  EXPECT_EQ(foreign.values[6], 60);
  EXPECT_EQ(foreign.deletions, 0);
  row = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, ReturnsALoanThatItRefuses) {
  std::array<std::int64_t, 2> backwards = {3, -1};
  const auto refuses = [](ErrorKind kind, const char* cause, const auto& damage) {
    Foreign foreign;
    damage(foreign.managed.dl_tensor);
    EXPECT_TRUE(throws([&] { from_dlpack(&foreign.managed); }, kind, {cause}));
    EXPECT_EQ(foreign.deletions, 1);
  };
  refuses(ErrorKind::device, "CPU", [](DLTensor& array) { array.device.device_type = kDLCUDA; });
  refuses(ErrorKind::dtype, "code 5", [](DLTensor& array) { array.dtype.code = kDLComplex; });
  refuses(ErrorKind::dtype, "4 lanes", [](DLTensor& array) { array.dtype.lanes = 4; });
  refuses(ErrorKind::shape, "axes", [](DLTensor& array) { array.ndim = 9; });
  refuses(ErrorKind::argument, "negative",
          [&](DLTensor& array) { array.strides = backwards.data(); });
  refuses(ErrorKind::argument, "aligned", [](DLTensor& array) { array.byte_offset = 1; });
}

TEST(DLPack, KeepsEveryDtypeAndShape) {
  for (const DType dtype : all_dtypes) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{2, 1, 3}}) {
      const Tensor x = ones(shape).to(dtype);
      const Tensor back = from_dlpack(to_dlpack_versioned(x));
      EXPECT_EQ(back.spec(), x.spec());
      EXPECT_TRUE(x.numel() == 0 || back.data_ptr() == x.data_ptr());
    }
  }
}

TEST(DLPack, APlanSeesWhatTheBorrowerWrites) {
  const Tensor weight = ones({4});
  const auto scaled = compile([&](const Tensor& x) { return x * (weight + 1); });
  EXPECT_TRUE(matches(scaled(ones({4})), full({4}, 2.0)));
  DLManagedTensor* lent = to_dlpack(weight);
  for (const float value : {5.0F, 7.0F}) {
    *static_cast<float*>(lent->dl_tensor.data) = value;
    EXPECT_EQ(scaled(ones({4}))(0).item(), value + 1);
  }
  lent->deleter(lent);
}

TEST(DLPack, ReturnsALongChainOfLoansWithoutRecursion) {
  Foreign foreign;
  Tensor x = from_dlpack(&foreign.managed);
  for (int i = 0; i < 100'000; ++i) x = from_dlpack(to_dlpack(x));
  x = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, RefusesATrackedTensor) {
  EXPECT_TRUE(throws([] { to_dlpack(ones({2}, {.requires_grad = true})); }, ErrorKind::autograd,
                     {"detach"}));
}

}  // namespace
}  // namespace weft::test::dlpack_test
