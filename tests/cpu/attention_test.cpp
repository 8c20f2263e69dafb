#include "cpu/attention/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dtypes.h"
#include "host_array.h"
#include "thread_count.h"

namespace weft::test::attention_test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

enum class Mask : std::uint8_t { none, causal, boolean, padding, additive };

struct Sizes {
  int64_t queries;
  int64_t keys;
  int64_t features;
  int64_t value_features;
  int64_t key_heads = 1;
  int64_t group = 1;
};

/// The output, and the gradients of the rest.
template <class Array>
struct Results {
  Array output;
  Array query;
  Array key;
  Array value;
};

class Problem {
 public:
  Problem(Sizes sizes, DType dtype, Mask mask)
      : sizes_(sizes),
        dtype_(dtype),
        kind_(mask),
        rows_(sizes.key_heads * sizes.group * sizes.queries),
        query_(HostArray::random(dtype, rows_ * sizes.features, 1)),
        key_(HostArray::random(dtype, sizes.key_heads * sizes.keys * sizes.features, 2)),
        value_(HostArray::random(dtype, sizes.key_heads * sizes.keys * sizes.value_features, 3)),
        gradient_(HostArray::random(dtype, rows_ * sizes.value_features, 4)),
        mask_(make_mask()) {}

  Results<HostArray> compute() {
    Results<HostArray> results{{dtype_, gradient_.size()},
                               {dtype_, query_.size()},
                               {dtype_, key_.size()},
                               {dtype_, value_.size()}};
    HostArray statistics(compute_dtype(dtype_), 2 * rows_);
    const int64_t features = sizes_.features;
    const int64_t value_features = sizes_.value_features;
    cpu::Attention problem{.batch = {sizes_.key_heads, sizes_.group},
                           .queries = sizes_.queries,
                           .keys = sizes_.keys,
                           .features = features,
                           .value_features = value_features,
                           .query = source(of_queries(query_, features)),
                           .key = source(of_keys(key_, features)),
                           .value = source(of_keys(value_, value_features)),
                           .scale = scale(),
                           .causal = kind_ == Mask::causal};
    if (mask_.size() > 0) {
      problem.mask = source(of_queries(mask_, sizes_.keys));
      if (kind_ != Mask::additive) problem.mask.first.dtype = DType::boolean;
      if (kind_ == Mask::padding) problem.mask.first.row_stride = 0;
    }
    cpu::attend(problem, of_queries(results.output, value_features), statistics.data());
    cpu::attend_backward(problem, {.output = source(of_queries(results.output, value_features)),
                                   .output_gradient = source(of_queries(gradient_, value_features)),
                                   .statistics = statistics.data(),
                                   .query = of_queries(results.query, features),
                                   .key = of_keys(results.key, features),
                                   .value = of_keys(results.value, value_features)});
    return results;
  }

  Results<std::vector<double>> reference() const {
    const Results<std::vector<double>> in{gradient_.values(), query_.values(), key_.values(),
                                          value_.values()};
    const std::vector<double> mask = mask_.values();
    Results<std::vector<double>> out{
        std::vector<double>(in.output.size()), std::vector<double>(in.query.size()),
        std::vector<double>(in.key.size()), std::vector<double>(in.value.size())};
    for (int64_t row = 0; row < rows_; ++row) add_row(row, in, mask, out);
    return out;
  }

 private:
  double scale() const { return 3 / std::sqrt(static_cast<double>(sizes_.features)); }

  /// Some rows of a boolean mask hide the first blocks of keys, and one in eight hides them all.
  HostArray make_mask() const {
    if (kind_ == Mask::none || kind_ == Mask::causal) return {DType::boolean, 0};
    HostArray noise = HostArray::random(dtype_, rows_ * sizes_.keys, 5);
    if (kind_ == Mask::additive) return noise;
    std::vector<double> keep = noise.values();
    for (int64_t i = 0; i < noise.size(); ++i) {
      const int64_t hidden = (i / sizes_.keys % 8 + 1) * sizes_.keys / 8;
      keep[i] = keep[i] > -0.5 && i % sizes_.keys >= hidden ? 1 : 0;
    }
    return {DType::boolean, keep};
  }

  cpu::ResultBatch of_queries(HostArray& array, int64_t width) const {
    return {array.data(), width, {sizes_.group * sizes_.queries * width, sizes_.queries * width}};
  }

  cpu::ResultBatch of_keys(HostArray& array, int64_t width) const {
    return {array.data(), width, {sizes_.keys * width, 0}};
  }

  cpu::MatrixBatch source(const cpu::ResultBatch& batch) const {
    return {{batch.data, dtype_, batch.row_stride, 1}, batch.strides};
  }

  double bias(int64_t row, int64_t key, const std::vector<double>& mask) const {
    const int64_t query = row % sizes_.queries;
    if (mask.empty()) return kind_ == Mask::causal && key > query ? -infinity : 0;
    const double entry = mask[(kind_ == Mask::padding ? row - query : row) * sizes_.keys + key];
    return kind_ == Mask::additive ? entry : std::log(entry);
  }

  /// `in.output` is the output's gradient.
  void add_row(int64_t row, const Results<std::vector<double>>& in, const std::vector<double>& mask,
               Results<std::vector<double>>& out) const {
    const int64_t width = sizes_.features;
    const int64_t value_width = sizes_.value_features;
    const int64_t first_key = row / (sizes_.group * sizes_.queries) * sizes_.keys;
    std::vector<double> weights(sizes_.keys);
    std::vector<double> slopes(sizes_.keys);
    double total = 0;
    double mean = 0;
    for (int64_t k = 0; k < sizes_.keys; ++k) {
      double score = 0;
      for (int64_t f = 0; f < width; ++f) {
        score += in.query[row * width + f] * in.key[(first_key + k) * width + f];
      }
      for (int64_t f = 0; f < value_width; ++f) {
        slopes[k] += in.output[row * value_width + f] * in.value[(first_key + k) * value_width + f];
      }
      weights[k] = std::exp(scale() * score + bias(row, k, mask));
      total += weights[k];
      mean += weights[k] * slopes[k];
    }
    for (int64_t k = 0; total > 0 && k < sizes_.keys; ++k) {
      const double weight = weights[k] / total;
      const double pull = scale() * weight * (slopes[k] - mean / total);
      for (int64_t f = 0; f < value_width; ++f) {
        out.output[row * value_width + f] += weight * in.value[(first_key + k) * value_width + f];
        out.value[(first_key + k) * value_width + f] += weight * in.output[row * value_width + f];
      }
      for (int64_t f = 0; f < width; ++f) {
        out.query[row * width + f] += pull * in.key[(first_key + k) * width + f];
        out.key[(first_key + k) * width + f] += pull * in.query[row * width + f];
      }
    }
  }

  Sizes sizes_;
  DType dtype_;
  Mask kind_;
  int64_t rows_;
  HostArray query_;
  HostArray key_;
  HostArray value_;
  HostArray gradient_;
  HostArray mask_;
};

void expect_right(Sizes sizes, DType dtype, Mask mask) {
  SCOPED_TRACE(testing::Message() << sizes.queries << " x " << sizes.keys << " x " << sizes.features
                                  << " " << dtype << ", mask " << static_cast<int>(mask));
  Problem problem(sizes, dtype, mask);
  const Results<HostArray> actual = problem.compute();
  const Results<std::vector<double>> expected = problem.reference();
  const double roundings = roundings_of_sum(sizes.features + sizes.value_features + sizes.keys +
                                            sizes.group * sizes.queries);
  EXPECT_TRUE(actual.output.is_near(expected.output, roundings));
  EXPECT_TRUE(actual.value.is_near(expected.value, roundings));
  // The other two start from the stored output, and so inherit its rounding to 8 or 11 bits.
  const double stored = dtype == DType::bf16 ? 0x1p17 : dtype == DType::f16 ? 0x1p14 : 0;
  EXPECT_TRUE(actual.query.is_near(expected.query, roundings + stored));
  EXPECT_TRUE(actual.key.is_near(expected.key, roundings + stored));
}

void expect_right(std::initializer_list<Sizes> all_sizes) {
  for (const Sizes sizes : all_sizes) {
    for (const Mask mask :
         {Mask::none, Mask::causal, Mask::boolean, Mask::padding, Mask::additive}) {
      for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16}) {
        expect_right(sizes, dtype, mask);
      }
    }
  }
}

TEST(AttentionKernel, TakesEveryRemainderOfABlockOfQueries) {
  for (int64_t queries = 1; queries <= 70; ++queries) {
    expect_right({queries, 40, 5, 3}, DType::f32, queries % 2 == 0 ? Mask::causal : Mask::boolean);
  }
}

TEST(AttentionKernel, CrossesBlocksOfQueriesAndOfKeys) {
  expect_right({{301, 301, 9, 17}, {70, 450, 35, 8}, {200, 20, 16, 33}, {1, 1, 1, 1}});
}

TEST(AttentionKernel, SharesKeysWithinAGroupOfHeads) {
  expect_right({{37, 50, 8, 8, 2, 3}, {1, 170, 12, 20, 3, 5}, {5, 9, 4, 4, 70, 2}});
}

TEST(AttentionKernel, CopiesKeysWhoseRowsWouldConflictInTheCache) {
  expect_right({{3, 20, 512, 512}});
}

TEST(AttentionKernel, GivesTheSameBitsOnAnyNumberOfThreads) {
  Problem problem({300, 300, 16, 16, 2, 2}, DType::f32, Mask::causal);
  const ThreadCount one(1);
  const Results<HostArray> alone = problem.compute();
  for (const int threads : {2, 5, 64}) {
    const ThreadCount many(threads);
    const Results<HostArray> shared = problem.compute();
    EXPECT_TRUE(shared.output.has_same_bits(alone.output));
    EXPECT_TRUE(shared.query.has_same_bits(alone.query));
    EXPECT_TRUE(shared.key.has_same_bits(alone.key));
    EXPECT_TRUE(shared.value.has_same_bits(alone.value));
  }
}

}  // namespace
}  // namespace weft::test::attention_test
