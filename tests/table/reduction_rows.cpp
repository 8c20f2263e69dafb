// Reductions, scans and sorts.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "table/table.h"

namespace weft::test {
namespace {

/// The dtype of a result, from that of the input. None means the same.
using Gives = std::optional<DType> (*)(DType);

std::optional<DType> same_dtype(DType /*input*/) { return {}; }
std::optional<DType> truth(DType /*input*/) { return DType::boolean; }
std::optional<DType> widened_integer(DType input) {
  return is_floating_point(input) ? std::nullopt : std::optional(DType::i64);
}

using Reducer = Tensor (*)(const Tensor&, const Ints&, const ReduceOptions&);

/// Rows over the last axis, an inner one, two that are apart, and all.
void add_reducer(Table& t, const std::string& name, DTypes dtypes, Reducer op, const Fold& fold,
                 Gives gives = same_dtype, Range range = {}) {
  const auto add = [&](const char* variant, const Shape& shape, const Ints& dims, bool keepdim) {
    t.add(
        name + variant, dtypes, {data(shape, range)},
        [=](In in) { return op(in[0], dims, {.keepdim = keepdim}); },
        [=](Given x) {
          Array result = reduce(x[0], dims, keepdim, fold);
          result.dtype = gives(x[0].dtype.value());
          return result;
        });
  };
  add("", {batch, 2, 19}, -1, false);
  add("/inner_axis", {batch, 5, 19}, 1, true);
  add("/two_axes", {3, 2, 4}, {0, 2}, false);
  add("/all_axes", {3, 5}, {}, false);
}

double product_of(const Line& line) {
  return std::accumulate(line.begin(), line.end(), 1.0, std::multiplies<>());
}

void add_reducer_rows(Table& t) {
  add_reducer(t, "sum", computable, sum, sum_of, widened_integer);
  add_reducer(t, "prod", computable, prod, product_of, widened_integer,
              {.low = 0.5, .high = 2, .either_sign = true});
  add_reducer(t, "mean", floats, mean, mean_of);
  add_reducer(t, "amax", computable, amax,
              [](const Line& v) { return *std::max_element(v.begin(), v.end()); });
  add_reducer(t, "amin", computable, amin,
              [](const Line& v) { return *std::min_element(v.begin(), v.end()); });
  add_reducer(t, "all", computable, all, [](const Line& v) { return product_of(v) != 0; }, truth,
              {.low = -6, .high = 6, .whole = true});
  add_reducer(t, "any", computable, any, [](const Line& v) { return norm_of(v, 1) != 0; }, truth,
              {.low = 0, .high = 1, .whole = true});
  t.add(
      "any_nonfinite", floats | DTypes{DType::f8}, {constant({batch, 19})},
      [](In in) { return any_nonfinite(in[0]); },
      [](Given) { return as(DType::boolean, Array{{}, {0}}); });
  add_reducer(t, "logsumexp", floats, logsumexp, logsumexp_of);
  add_reducer(
      t, "var", floats,
      [](const Tensor& x, const Ints& dims, const ReduceOptions& options) {
        return var(x, dims, {.keepdim = options.keepdim});
      },
      [](const Line& v) { return variance_of(v, 1); });
  add_reducer(
      t, "std", floats,
      [](const Tensor& x, const Ints& dims, const ReduceOptions& options) {
        return weft::std(x, dims, {.correction = 0, .keepdim = options.keepdim});
      },
      [](const Line& v) { return std::sqrt(variance_of(v, 0)); });
  add_reducer(
      t, "vector_norm", floats,
      [](const Tensor& x, const Ints& dims, const ReduceOptions& options) {
        return vector_norm(x, dims, {.keepdim = options.keepdim});
      },
      [](const Line& v) { return norm_of(v, 2); });
  for (const auto& [name, ord] : {std::pair("one", 1.0), std::pair("fraction", 2.5),
                                  std::pair("infinity", std::numeric_limits<double>::infinity())}) {
    t.add(
        std::string("vector_norm/") + name, floats, {data({batch, 19})},
        [p = ord](In in) { return vector_norm(in[0], 1, {.ord = p}); },
        [p = ord](Given x) {
          return reduce(x[0], {1}, false, [=](const Line& v) { return norm_of(v, p); });
        });
  }
  t.add(
      "sum/over_the_batch", floats, {data({batch, 19})}, [](In in) { return sum(in[0], 0); },
      [](Given x) { return reduce(x[0], {0}, false, sum_of); });
  t.add(
      "sum/no_axes", floats, {data({})}, [](In in) { return sum(in[0], -1); },
      [](Given x) { return Array{{}, x[0].values}; });
  t.add(
      "prod/with_zeros", floats, {data({8, 4}, few_values)}, [](In in) { return prod(in[0], 1); },
      [](Given x) { return reduce(x[0], {1}, false, product_of); });
}

/// The places of a line's elements in sorted order, the lower first among equals.
Line order_of(const Line& line, bool descending) {
  std::vector<std::size_t> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    if (line[a] == line[b]) return a < b;
    return descending ? line[a] > line[b] : line[a] < line[b];
  });
  return {order.begin(), order.end()};
}

/// The values and the indices of the first `count` elements in sorted order along `dim`.
Arrays first_sorted(const Array& x, int dim, bool descending, std::int64_t count) {
  const Array order = along(x, dim, [=](const Line& line) { return order_of(line, descending); });
  const Shape shape = with(x.shape, dim, count);
  return {generate(shape, [&](At p) { return x(with(p, dim, order.index(p))); }),
          as(DType::i64, generate(shape, order))};
}

void add_extreme_rows(Table& t, const std::string& name, bool largest,
                      ValuesAndIndices (*extreme)(const Tensor&, std::int64_t,
                                                  const ReduceOptions&),
                      Tensor (*place)(const Tensor&, std::optional<std::int64_t>,
                                      const ReduceOptions&)) {
  const auto places = [=](const Shape& dims) -> Reference {
    return [=](Given x) {
      return as(DType::i64,
                reduce(x[0], dims, false, [=](const Line& v) { return order_of(v, largest)[0]; }));
    };
  };
  t.add(
      "arg" + name, computable, {data({batch, 2, 19})}, [=](In in) { return place(in[0], -1, {}); },
      places({2}));
  t.add(
      "arg" + name + "/ties", floats, {data({5, 19}, few_values)},
      [=](In in) { return place(in[0], 0, {}); }, places({0}));
  t.add(
      "arg" + name + "/flattened", computable, {data({3, 2, 7})},
      [=](In in) { return place(in[0], {}, {}); }, places({}));
  t.add(
      name, computable, {data({batch, 5, 19})},
      [=](In in) { return extreme(in[0], 1, {.keepdim = true}); },
      [=](Given x) { return first_sorted(x[0], 1, largest, 1); });
}

void add_sort_rows(Table& t) {
  t.add(
      "sort", computable, {data({batch, 2, 19})}, [](In in) { return sort(in[0]); },
      [](Given x) { return first_sorted(x[0], 2, false, 19); });
  t.add(
      "sort/descending", computable, {data({7, 5})},
      [](In in) { return sort(in[0], {.dim = 0, .descending = true}); },
      [](Given x) { return first_sorted(x[0], 0, true, 7); });
  t.add(
      "argsort", computable, {data({batch, 70}, few_values)},
      [](In in) { return argsort(in[0], {.descending = true}); },
      [](Given x) { return first_sorted(x[0], 1, true, 70)[1]; });
  t.add(
      "topk", computable, {data({batch, 70})}, [](In in) { return topk(in[0], 3); },
      [](Given x) { return first_sorted(x[0], 1, true, 3); });
  t.add(
      "topk/smallest", computable, {data({7, 5})},
      [](In in) { return topk(in[0], 6, {.dim = 0, .largest = false}); },
      [](Given x) { return first_sorted(x[0], 0, false, 6); });
}

void add_scan_row(Table& t, const char* name, int dim) {
  t.add(
      name, computable, {data({batch, 5, 19})}, [=](In in) { return cumsum(in[0], dim); },
      [=](Given x) {
        Array result = along(x[0], dim, [](Line line) {
          std::partial_sum(line.begin(), line.end(), line.begin());
          return line;
        });
        result.dtype = widened_integer(x[0].dtype.value());
        return result;
      });
}

}  // namespace

void add_reduction_rows(Table& table) {
  add_reducer_rows(table);
  add_extreme_rows(table, "max", true, max, argmax);
  add_extreme_rows(table, "min", false, min, argmin);
  add_sort_rows(table);
  add_scan_row(table, "cumsum", -1);
  add_scan_row(table, "cumsum/inner_axis", 1);
}

}  // namespace weft::test
