#include <algorithm>
#include <cmath>
#include <numeric>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::sort_test {
namespace {

/// Checks `result` against the first `kept` of a stable sort of each row of the matrix `x`.
void expect_sorted(const ValuesAndIndices& result, const Tensor& x, std::int64_t kept,
                   bool descending) {
  std::vector<double> values;
  std::vector<double> indices;
  for (const Tensor& line : x.unbind()) {
    const std::vector<double> row = line.to_vector<double>();
    std::vector<int> order(row.size());
    std::iota(order.begin(), order.end(), 0);
    const auto precedes = [&](int a, int b) {
      if (descending) std::swap(a, b);
      return row[a] < row[b] || (std::isnan(row[b]) && !std::isnan(row[a]));
    };
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return precedes(a, b) || (!precedes(b, a) && a < b); });
    for (std::int64_t i = 0; i < kept; ++i) {
      values.push_back(row[order[i]]);
      indices.push_back(order[i]);
    }
  }
  EXPECT_EQ(result.values.dtype(), x.dtype());
  EXPECT_TRUE(has_values(result.values, values));
  EXPECT_TRUE(has_values(result.indices, indices));
}

/// Rows that are distinct, full of ties, constant, rising, and sprinkled with special values.
Tensor hard_rows(std::int64_t length) {
  const Tensor special = tensor({NAN, -NAN, INFINITY, -INFINITY, 0.0F, -0.0F, 1e-42F, -1e-42F});
  const Tensor spread = randn({length}) * 1e4;
  return stack({spread, round(randn({length})), ones({length}), arange(length).to(DType::f32),
                where(rand({length}) < 0.2, special(randint(0, 8, {length})), spread)});
}

TEST(SortAndTopk, MatchAStableSortAtEveryLength) {
  manual_seed(1);
  for (const std::int64_t length : {1, 7, 16, 17, 56, 57, 200, 1031, 5000}) {
    const Tensor rows = hard_rows(length);
    for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::i32, DType::i8}) {
      const Tensor x = rows.to(dtype);
      for (const bool descending : {false, true}) {
        SCOPED_TRACE(to_string(x.spec()) + (descending ? " descending" : ""));
        expect_sorted(sort(x, {.descending = descending}), x, length, descending);
        for (const std::int64_t k : {1, 10, 100}) {
          if (k <= length) expect_sorted(topk(x, k, {.largest = descending}), x, k, descending);
        }
      }
    }
  }
}

TEST(Sort, OrdersIntegersThatNoFloatCanTellApart) {
  const Tensor x = cat({randint(INT64_MIN, INT64_MAX, {3000}), tensor({INT64_MAX, INT64_MIN}),
                        randint(INT64_MAX - 9, INT64_MAX, {50})});
  std::vector<std::int64_t> expected = x.to_vector<std::int64_t>();
  std::sort(expected.begin(), expected.end(), std::greater());
  EXPECT_EQ(sort(x, {.descending = true}).values.to_vector<std::int64_t>(), expected);
  expected.resize(20);
  EXPECT_EQ(topk(x, 20).values.to_vector<std::int64_t>(), expected);
  EXPECT_TRUE(has_values(argsort(tensor({4000000000, 1}, {.dtype = DType::u32})), {1, 0}));
}

TEST(Sort, WorksAlongAnyAxis) {
  const Tensor x = tensor({{3, 1}, {2, 5}, {2, 0}});
  const auto [values, indices] = sort(x, {.dim = 0});
  EXPECT_TRUE(matches(values, tensor({{2, 0}, {2, 1}, {3, 5}})));
  EXPECT_TRUE(matches(indices, tensor({{1, 2}, {2, 0}, {0, 1}})));
  EXPECT_TRUE(values.is_contiguous());
  EXPECT_TRUE(matches(topk(tensor(4.0), 1).values, tensor(4.0)));
  EXPECT_EQ(topk(x, 0, {.dim = 0}).values.shape(), (Shape{0, 2}));
  EXPECT_EQ(argsort(zeros({3, 0})).shape(), (Shape{3, 0}));
}

TEST(Topk, SendsGradientsToTheChosen) {
  const Tensor x = tensor({1.0, 9.0, 4.0, 4.0}, {.requires_grad = true});
  EXPECT_TRUE(has_values(backward(sum(topk(x, 2).values * tensor({2.0, 3.0})))[x], {0, 2, 3, 0}));
}

TEST(Topk, RefusesAnImpossibleCount) {
  EXPECT_TRUE(throws([] { topk(ones({3}), 4); }, ErrorKind::argument, {"topk", "3", "4"}));
  EXPECT_TRUE(throws([] { topk(ones({3}), -1); }, ErrorKind::argument, {"topk", "-1"}));
}

}  // namespace
}  // namespace weft::test::sort_test
