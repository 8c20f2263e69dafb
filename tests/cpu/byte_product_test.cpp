// Products of bytes against a plain loop: by each set of kernels, and by `integer_matmul`.

#include "cpu/quantized/byte_product.h"

#include <gtest/gtest.h>

#include <random>

#include <weft/weft.h>

#include "core/tensor_impl.h"
#include "cpu/emulated_x86.h"
#include "support/expect.h"

namespace weft::test::byte_product_test {
namespace {

struct Problem {
  Tensor a;
  Tensor b;
  IntegerMatmulOptions zeros;
};

/// `kind` picks the signs, the zero points and the layout of b.
Problem random_problem(std::int64_t rows, std::int64_t depth, std::int64_t columns, unsigned kind) {
  const auto bytes = [](const Shape& shape, bool is_signed) {
    return is_signed ? randint(-128, 128, shape).to(DType::i8)
                     : randint(0, 256, shape).to(DType::u8);
  };
  const bool signs[] = {(kind & 1) != 0, (kind & 2) != 0};
  Problem problem{
      bytes({rows, depth}, signs[0]),
      (kind & 4) != 0 ? bytes({columns, depth}, signs[1]).t() : bytes({depth, columns}, signs[1]),
      {}};
  if (const unsigned form = kind / 8 % 3; form > 0)
    problem.zeros.a_zero_point = bytes({form == 1 ? 1 : rows, 1}, signs[0]);
  if (const unsigned form = kind / 24 % 3; form > 0)
    problem.zeros.b_zero_point = bytes({1, form == 1 ? 1 : columns}, signs[1]);
  return problem;
}

Tensor by_loop(const Problem& problem) {
  const auto centered = [](const Tensor& codes, const Tensor& zeros) {
    const Tensor wide = codes.to(DType::i32);
    return (zeros.defined() ? wide - zeros.to(DType::i32) : wide).contiguous();
  };
  const Tensor left = centered(problem.a, problem.zeros.a_zero_point);
  const Tensor right = centered(problem.b, problem.zeros.b_zero_point);
  const auto* a = static_cast<const std::int32_t*>(left.const_data_ptr());
  const auto* b = static_cast<const std::int32_t*>(right.const_data_ptr());
  const std::int64_t depth = left.size(1);
  const std::int64_t columns = right.size(1);
  std::vector<std::int32_t> sums(left.size(0) * columns);
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    for (std::int64_t k = 0; k < depth; ++k)
      sums[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
  }
  return tensor(sums, {left.size(0), columns});
}

Tensor by_kernels(const Problem& problem, const cpu::IntegerKernels& kernels) {
  const auto matrix = [](const Tensor& x) {
    if (!x.defined()) return cpu::AnyMatrix();
    return cpu::AnyMatrix{address_of(x), x.dtype(), x.size(0) > 1 ? x.stride(0) : 0,
                          x.size(1) > 1 ? x.stride(1) : 0};
  };
  const std::int64_t depth = problem.b.size(0);
  const std::int64_t columns = problem.b.size(1);
  std::vector<std::uint32_t> panels((columns + cpu::byte_panel_width(kernels)) * (depth / 4 + 2));
  cpu::pack_bytes(matrix(problem.b), depth, columns, panels.data(), kernels);
  std::vector<std::int32_t> sums(problem.a.size(0) * columns);
  cpu::multiply_bytes({.rows = problem.a.size(0),
                       .columns = columns,
                       .depth = depth,
                       .a = matrix(problem.a),
                       .panels = panels.data(),
                       .b_dtype = problem.b.dtype(),
                       .a_zeros = matrix(problem.zeros.a_zero_point),
                       .b_zeros = matrix(problem.zeros.b_zero_point),
                       .c = sums.data()},
                      kernels);
  return tensor(sums, {problem.a.size(0), columns});
}

TEST(ByteProducts, AreExactForAnyShapeSignsAndZeroPoints) {
  manual_seed(1);
  std::mt19937 random(1);
  const auto up_to = [&](unsigned most) { return static_cast<std::int64_t>(1 + random() % most); };
  std::vector<const cpu::IntegerKernels*> all = cpu::usable_integer_kernels();
  all.insert(all.end(), {&emulated_avx_vnni, &emulated_avx512_vnni});
  for (unsigned kind = 0; kind < 72; ++kind) {
    const Shape sizes = {up_to(15), up_to(70), up_to(70)};
    const Problem problem = random_problem(sizes[0], sizes[1], sizes[2], kind);
    const Tensor expected = by_loop(problem);
    EXPECT_TRUE(matches(integer_matmul(problem.a, problem.b, problem.zeros), expected)) << kind;
    for (const cpu::IntegerKernels* kernels : all) {
      EXPECT_TRUE(matches(by_kernels(problem, *kernels), expected)) << kind;
    }
  }
}

TEST(ByteProducts, DoNotSaturateOnTheLargestCodes) {
  for (unsigned kind = 0; kind < 4; ++kind) {
    const Problem problem = random_problem(2, 5000, 2, kind);
    for (const Tensor& lines : {problem.a, problem.b.t()}) {
      lines(0).fill_(lines.dtype() == DType::u8 ? 255 : 127);
      lines(1).fill_(lines.dtype() == DType::u8 ? 0 : -128);
    }
    for (const cpu::IntegerKernels* kernels : cpu::usable_integer_kernels()) {
      EXPECT_TRUE(matches(by_kernels(problem, *kernels), by_loop(problem))) << kind;
    }
  }
}

TEST(IntegerMatmul, SplitsLargeProductsAndRunsAnEpilogueOnEachPart) {
  manual_seed(2);
  for (const Shape& sizes : {Shape{401, 67, 531}, {1, 515, 2001}, {700, 300, 3}}) {
    const Problem problem = random_problem(sizes[0], sizes[1], sizes[2], 66);
    const Tensor scales = rand({sizes[2]});
    const auto scaled = compile([&](const Tensor& a) {
      return integer_matmul(a, problem.b, problem.zeros).to(DType::f32) * scales;
    });
    EXPECT_TRUE(matches(scaled(problem.a), by_loop(problem).to(DType::f32) * scales));
  }
}

TEST(IntegerMatmul, TakesBatchesAndEmptyMatricesOnEachDevice) {
  manual_seed(3);
  for (const std::int64_t depth : {0, 9, 300}) {
    const Problem problem = random_problem(6, depth, 5, 58);
    const Tensor expected = by_loop(problem).view({2, 3, 5});
    for (const Device device : Device::all()) {
      const IntegerMatmulOptions zeros = {problem.zeros.a_zero_point.to(device),
                                          problem.zeros.b_zero_point.to(device)};
      const Tensor a = problem.a.view({2, 3, depth}).to(device);
      const Tensor b = problem.b.to(device);
      EXPECT_TRUE(matches(integer_matmul(a, b, zeros), expected));
      EXPECT_TRUE(matches(integer_matmul(a, b.expand({2, depth, 5}), zeros), expected));
    }
  }
}

TEST(IntegerMatmul, RefusesOperandsThatDoNotGoTogether) {
  const Tensor bytes = ones({2, 3}, {DType::u8});
  EXPECT_TRUE(throws([&] { integer_matmul(bytes, ones({3, 2})); }, ErrorKind::dtype, {"u8 or i8"}));
  EXPECT_TRUE(throws([&] { integer_matmul(bytes, bytes); }, ErrorKind::shape, {"inner sizes"}));
  EXPECT_TRUE(throws([&] { integer_matmul(bytes, bytes.t(), {ones({}, {DType::i8})}); },
                     ErrorKind::dtype, {"zero points"}));
  EXPECT_TRUE(throws([&] { integer_matmul(bytes, bytes.t(), {bytes(0)}); }, ErrorKind::shape,
                     {"integer_matmul"}));
}

}  // namespace
}  // namespace weft::test::byte_product_test
