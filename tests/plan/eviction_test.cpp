// Weights from a `RawFile`, whose packed copies replace them in memory until they are read.

#include <thread>

#include "core/tensor_impl.h"
#include "plan/fixture.h"

namespace weft::test::eviction_test {
namespace {

Tensor loaded_copy(const Tensor& values) {
  const RawFile file(std::span(static_cast<const std::byte*>(values.const_data_ptr()),
                               values.numel() * size_of(values.dtype())));
  return file.read_tensors({{0, values.dtype(), values.shape()}})[0];
}

class EvictedWeight : public testing::Test {
 public:
  EvictedWeight() {
    EXPECT_TRUE(equal(product(x), expected));
    EXPECT_TRUE(impl_of(weight).storage->is_evictable);
  }

  static bool equal(const Tensor& a, const Tensor& b) { return all(a == b).item<bool>(); }

  // It spans whole huge pages, which eviction empties. Sums of these integers are exact.
  Tensor values = randint(1, 9, {1100, 1500}).to(DType::f32);
  Tensor weight = loaded_copy(values);
  Tensor x = randint(-4, 5, {8, 1100}).to(DType::f32);
  Tensor expected = matmul(x, values);
  Compiled<Tensor> product = compile([this](const Tensor& rows) { return matmul(rows, weight); });
};

TEST_F(EvictedWeight, HasGivenItsPagesBack) {
  if (!std::string_view(WEFT_EMULATOR).empty()) GTEST_SKIP() << "an emulator may keep them";
  const void* memory = impl_of(weight).storage->data;
  EXPECT_EQ(static_cast<const float*>(memory)[weight.numel() / 2], 0);
}

TEST_F(EvictedWeight, IsRestoredForAReadEvenAfterItsPlanIsGone) {
  product.cache().clear();
  EXPECT_TRUE(equal(weight.t(), values.t()));
  EXPECT_FALSE(impl_of(weight).storage->is_evictable);
  EXPECT_TRUE(equal(product(x), expected));
}

TEST_F(EvictedWeight, KeepsTheRestWhenAPartIsWritten) {
  weight(5).fill_(-1);
  values(5).fill_(-1);
  EXPECT_TRUE(equal(product(x), matmul(x, values)));
}

TEST_F(EvictedWeight, ServesPlansThatFoldItOtherwiseOrDoNotPackIt) {
  const auto part = compile([&](const Tensor& rows) { return matmul(rows, weight.slice(1, 100)); });
  EXPECT_TRUE(equal(part(x), expected.slice(1, 100)));
  const auto twice = compile([&](const Tensor& rows) { return matmul(rows, weight * 2); });
  EXPECT_TRUE(equal(twice(x), expected * 2));
  const auto sums = compile([&](const Tensor& other) { return other + weight; });
  EXPECT_TRUE(equal(sums(values), values * 2));
  EXPECT_TRUE(equal(product(x.slice(0, 0, 1)), expected.slice(0, 0, 1)));
}

TEST_F(EvictedWeight, IsRestoredOnceForManyThreads) {
  std::vector<std::jthread> threads;
  for (const int rows : {7, 8}) {
    threads.emplace_back([&] { EXPECT_TRUE(equal(weight, values)); });
    threads.emplace_back([&, rows] {
      EXPECT_TRUE(equal(product(x.slice(0, 0, rows)), expected.slice(0, 0, rows)));
    });
  }
}

TEST(EvictedWeights, OfBytesAndOfConvolutionsAreRestoredToo) {
  manual_seed(1);
  const auto expect_restored = [](const Tensor& values, const Tensor& x, const auto& op) {
    const Tensor weight = loaded_copy(values);
    const auto compiled = compile([&](const Tensor& given) { return op(given, weight); });
    EXPECT_TRUE(matches(compiled(x), op(x, values), {1e-3, 1e-2}));
    EXPECT_TRUE(all(weight == values).item<bool>()) << to_string(values.spec());
  };
  for (const DType dtype : {DType::u8, DType::i8}) {
    expect_restored(randint(0, 256, {2051, 3071}).to(dtype), ones({2, 2051}, {dtype}),
                    [](const Tensor& a, const Tensor& b) { return integer_matmul(a, b); });
  }
  expect_restored(randn({1501, 1100}), randn({8, 1100}),
                  [](const Tensor& x, const Tensor& weight) { return linear(x, weight); });
  expect_restored(randn({401, 400, 3, 3}), randn({1, 400, 4, 4}),
                  [](const Tensor& x, const Tensor& weight) { return conv2d(x, weight); });
  expect_restored(randn({401, 130, 4, 5}), randn({1, 401, 3, 4}),
                  [](const Tensor& x, const Tensor& weight) {
                    return conv_transpose2d(x, weight, {}, {.stride = {2, 3}});
                  });
  expect_restored(randn({500, 301, 8}), randn({1, 500, 5}),
                  [](const Tensor& x, const Tensor& weight) {
                    return conv_transpose1d(x, weight, {}, {.stride = 4});
                  });
}

}  // namespace
}  // namespace weft::test::eviction_test
