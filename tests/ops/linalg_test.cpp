#include <gtest/gtest.h>

#include <cstdint>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::linalg_test {
namespace {

Tensor noise(const Shape& shape) { return randn(shape, {.dtype = DType::f64}); }
Tensor tracked(const Shape& shape) { return noise(shape).requires_grad_(); }

constexpr Tolerance rounding{.rtol = 1e-12, .atol = 1e-12};

/// The product of matrices, without matmul.
Tensor summed_products(const Tensor& a, const Tensor& b) {
  return sum(a.unsqueeze(-1) * b.unsqueeze(-3), -2);
}

TEST(Matmul, TreatsVectorsAsPyTorchDoes) {
  const Tensor matrix = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  EXPECT_TRUE(matches(matmul(matrix, tensor({1.0, 0.0, -1.0})), tensor({-2.0, -2.0})));
  EXPECT_TRUE(matches(matmul(tensor({1.0, 10.0}), matrix), tensor({41.0, 52.0, 63.0})));
  EXPECT_TRUE(matches(matmul(tensor({1.0, 2.0}), tensor({3.0, 4.0})), tensor(11.0)));
  EXPECT_EQ(matmul(ones({3}), ones({5, 2, 3, 4})).shape(), Shape({5, 2, 4}));
  EXPECT_EQ(matmul(ones({5, 2, 3, 4}), ones({4})).shape(), Shape({5, 2, 3}));
}

TEST(Matmul, BroadcastsBatchesOfAnyLayout) {
  for (const std::int64_t side : {3, 20}) {
    const Tensor a = noise({side, 4, 1, 3, 5}).permute({3, 2, 1, 0, 4});
    const Tensor b = noise({2, 1, 2 * side, 5}).slice(2, 0, {}, 2).transpose(-1, -2);
    EXPECT_TRUE(matches(matmul(a, b), summed_products(a, b), rounding));
    const Tensor repeated = noise({1, 1}).expand({5, side});
    EXPECT_TRUE(matches(matmul(a, repeated), summed_products(a, repeated), rounding));
  }
}

TEST(Matmul, GivesZerosForAnEmptySumAndNothingForAnEmptyResult) {
  EXPECT_TRUE(matches(matmul(ones({4, 2, 0}), ones({0, 3})), zeros({4, 2, 3})));
  EXPECT_TRUE(matches(matmul(ones({0}), ones({0})), zeros({})));
  EXPECT_EQ(matmul(ones({0, 2, 3}), ones({1, 3, 4})).shape(), Shape({0, 2, 4}));
}

TEST(Matmul, IsExactForIntegersAndWrapsAround) {
  constexpr std::int64_t big = (std::int64_t{1} << 61) + 1;
  EXPECT_EQ(matmul(tensor({big, -big, 7}), tensor({3, 1, -1})).item<std::int64_t>(), 2 * big - 7);
  const auto dot = [](const Tensor& a, const Tensor& b, DType dtype) {
    return matmul(a.to(dtype), b.to(dtype)).item<std::int64_t>();
  };
  EXPECT_EQ(dot(tensor({200, 3}), tensor({2, 4}), DType::u8), 412 - 256);
  EXPECT_EQ(dot(tensor({-100, 3}), tensor({2, 4}), DType::i8), -188 + 256);
  EXPECT_EQ(dot(tensor({-1, -32768}), tensor({-1, -32768}), DType::i16), 1);
  EXPECT_EQ(dot(tensor({1 << 30, 5}), tensor({4, -1}), DType::i32), -5);

  const Tensor a = arange(2 * 40 * 30).reshape({2, 40, 30}).transpose(1, 2) - 1000;
  const Tensor b = arange(40 * 50).reshape({50, 40}).transpose(0, 1) % 17;
  EXPECT_TRUE(matches(matmul(a, b), summed_products(a, b)));
}

TEST(Matmul, SumsNarrowFloatsInF32) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Tensor a = ones({9, 4096}, {.dtype = dtype});
    EXPECT_TRUE(matches(matmul(a, a.transpose(0, 1)), full({9, 9}, 4096, {.dtype = dtype})));
  }
}

TEST(Matmul, HasTwoDerivativesForEveryPairOfRanks) {
  const auto product = [](const Tensors& in) { return matmul(in[0], in[1]); };
  for (const Shape& a : {Shape{3}, Shape{2, 3}, Shape{2, 1, 2, 3}}) {
    for (const Shape& b : {Shape{3}, Shape{3, 4}, Shape{2, 3, 2}}) {
      EXPECT_TRUE(gradcheck(product, {tracked(a), tracked(b)}, {.order = 2})) << a << b;
    }
  }
}

TEST(Matmul, NamesWhatDoesNotFit) {
  EXPECT_TRUE(throws([] { matmul(ones({2, 3}), ones({4, 5})); }, ErrorKind::shape,
                     {"matmul: inner sizes differ: [2, 3] and [4, 5]"}));
  EXPECT_TRUE(throws([] { matmul(ones({2, 2, 3}), ones({5, 3, 4})); }, ErrorKind::shape,
                     {"matmul", "batch", "[2, 2, 3]", "[5, 3, 4]"}));
  EXPECT_TRUE(throws([] { matmul(ones({}), ones({1})); }, ErrorKind::shape, {"one axis"}));
  EXPECT_TRUE(throws([] { matmul(ones({2}), arange(2)); }, ErrorKind::dtype, {"f32", "i64"}));
  EXPECT_TRUE(throws([] { matmul(tensor({true}), tensor({true})); }, ErrorKind::dtype, {"bool"}));
  EXPECT_TRUE(throws([] { matmul(ones({2}), Tensor()); }, ErrorKind::argument, {"matmul"}));
}

TEST(Linear, MultipliesByTheTransposeAndAddsTheBias) {
  const Tensor weight = noise({37, 45});
  const Tensor bias = noise({74}).slice(0, 0, {}, 2);
  for (const Tensor& x : {noise({45}), noise({3, 7, 45}), noise({9, 3, 45}).transpose(0, 1)}) {
    const Tensor expected = sum(x.unsqueeze(-2) * weight, -1);
    EXPECT_TRUE(matches(linear(x, weight), expected, rounding));
    EXPECT_TRUE(matches(linear(x, weight, bias), expected + bias, rounding));
  }
  EXPECT_TRUE(has_values(linear(ones({2, 0}), ones({2, 0}), tensor({5.0, 6.0})), {5, 6, 5, 6}));
  EXPECT_TRUE(matches(linear(tensor({1, 2}), tensor({{3, 4}}), tensor({-20})), tensor({-9})));
}

TEST(Linear, TakesOneBiasForAllAndAWeightWithOneAxis) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_TRUE(matches(linear(x, x, tensor(100)), tensor({{105, 111}, {111, 125}})));
  EXPECT_TRUE(matches(linear(x, tensor({1, 10}), tensor(100)), tensor({121, 143})));
}

TEST(Linear, HasTwoDerivatives) {
  const auto layer = [](const Tensors& in) { return linear(in[0], in[1], in[2]); };
  for (const Shape& x : {Shape{3}, Shape{2, 2, 3}}) {
    EXPECT_TRUE(gradcheck(layer, {tracked(x), tracked({4, 3}), tracked({4})}, {.order = 2}));
  }
}

TEST(Linear, NamesWhatDoesNotFit) {
  EXPECT_TRUE(throws([] { linear(ones({2, 3}), ones({3, 4})); }, ErrorKind::shape,
                     {"linear", "[out, in]", "[2, 3]", "[3, 4]"}));
  EXPECT_TRUE(throws([] { linear(ones({2, 3}), ones({4, 3}), ones({5})); }, ErrorKind::shape,
                     {"linear", "bias [4]", "[5]"}));
  EXPECT_TRUE(throws([] { linear(ones({3}), ones({4, 3}), arange(4)); }, ErrorKind::dtype,
                     {"linear", "f32", "i64"}));
}

TEST(Einsum, ContractsAndTransposes) {
  const Tensor a = noise({4, 2, 3});
  const Tensor b = noise({4, 3, 5});
  EXPECT_TRUE(matches(einsum("bij,bjk->bik", {a, b}), summed_products(a, b), rounding));
  EXPECT_TRUE(matches(einsum(" bij , bjk -> ki ", {a, b}),
                      sum(summed_products(a, b), 0).transpose(0, 1), rounding));
  EXPECT_TRUE(matches(einsum("abc->cab", {a}), a.permute({2, 0, 1})));
  EXPECT_TRUE(matches(einsum("abc,xyz->", {a, b}), sum(a) * sum(b), rounding));
  EXPECT_TRUE(matches(einsum("i,j->ji", {tensor({1, 2}), tensor({3, 4, 5})}),
                      tensor({{3, 6}, {4, 8}, {5, 10}})));
  EXPECT_TRUE(matches(einsum(",i", {tensor(2), tensor({3, 4})}), tensor({6, 8})));
}

TEST(Einsum, SortsAnImplicitOutputWithCapitalsFirst) {
  const Tensor x = noise({2, 3, 4});
  EXPECT_TRUE(matches(einsum("baZ", {x}), x.permute({2, 1, 0})));
  EXPECT_TRUE(matches(einsum("b...", {x}), x.permute({1, 2, 0})));
}

TEST(Einsum, TakesDiagonalsOfRepeatedLabels) {
  const Tensor x = arange(27).reshape({3, 3, 3});
  EXPECT_TRUE(matches(einsum("iii->i", {x}), tensor({0, 13, 26})));
  EXPECT_TRUE(matches(einsum("iji", {x}), tensor({30, 39, 48})));
  EXPECT_TRUE(
      matches(einsum("ijji->ji", {arange(16).reshape({2, 2, 2, 2})}), tensor({{0, 9}, {6, 15}})));
}

TEST(Einsum, BroadcastsEllipsesAndSizesOfOne) {
  const Tensor a = noise({5, 1, 2, 3});
  const Tensor b = noise({4, 3, 6});
  EXPECT_TRUE(matches(einsum("...ij,...jk", {a, b}), summed_products(a, b), rounding));
  EXPECT_TRUE(matches(einsum("...ij->j", {a}), sum(a, {0, 1, 2}), rounding));
  EXPECT_TRUE(matches(einsum("i,i", {tensor({2}), tensor({3, 4})}), tensor(14)));
  EXPECT_TRUE(matches(einsum("ij,j->i", {ones({2, 0}), ones({1})}), zeros({2})));
}

TEST(Einsum, JoinsManyOperandsWithoutALargeIntermediate) {
  // From left to right, the first product would have 2^40 elements.
  const Tensor x = ones({1 << 20});
  EXPECT_TRUE(has_values(einsum("i,j,i,j->", {x, x, x, x}), {0x1p40}));
  const Tensor m = noise({3, 3});
  EXPECT_TRUE(matches(einsum("ab,cd,bc->ad", {m, m, m}), summed_products(summed_products(m, m), m),
                      rounding));
}

TEST(Einsum, HasTwoDerivatives) {
  const auto function = [](const Tensors& in) { return einsum("iij,jk,...k->...i", in); };
  EXPECT_TRUE(
      gradcheck(function, {tracked({2, 2, 3}), tracked({3, 2}), tracked({4, 2})}, {.order = 2}));
}

TEST(Einsum, NamesWhatIsWrongWithAnEquation) {
  const auto fails = [](const char* equation, ErrorKind kind, std::string_view phrase) {
    return throws([&] { einsum(equation, {ones({2, 3}), ones({3})}); }, kind, {"einsum", phrase});
  };
  EXPECT_TRUE(fails("ij", ErrorKind::argument, "but 2 were given"));
  EXPECT_TRUE(fails("i1,j", ErrorKind::argument, "'i1'"));
  EXPECT_TRUE(fails("i..,j", ErrorKind::argument, "'i..'"));
  EXPECT_TRUE(fails("...i...,j", ErrorKind::argument, "at most one"));
  EXPECT_TRUE(fails("ij,j->i->i", ErrorKind::argument, "'i->i'"));
  EXPECT_TRUE(fails("ij,j->k", ErrorKind::argument, "'k' though no operand does"));
  EXPECT_TRUE(fails("ij,j->ii", ErrorKind::argument, "'i' more than once"));
  EXPECT_TRUE(fails("ijk,j", ErrorKind::shape, "3 letters for operand 0"));
  EXPECT_TRUE(fails("ii,j", ErrorKind::shape, "'i' is repeated"));
  EXPECT_TRUE(fails("ij,i", ErrorKind::shape, "'i' has size 3"));
  EXPECT_TRUE(throws([] { einsum("", {}); }, ErrorKind::argument, {"einsum", "0 were given"}));
}

}  // namespace
}  // namespace weft::test::linalg_test
