#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include <weft/weft.h>

#include "support/expect.h"

namespace weft::test::decoding_test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// One member's attention in f64, over keys that are all valid.
Tensor by_hand(const Tensor& query, const Tensor& keys, const Tensor& values, std::int64_t first,
               const CachedAttentionOptions& options) {
  const auto of_each_head = [&](const Tensor& cache) {
    return repeat_interleave(cache.to(DType::f64), query.size(0) / cache.size(0), 0);
  };
  Tensor scores = matmul(query.to(DType::f64), of_each_head(keys).transpose(1, 2)) /
                  std::sqrt(static_cast<double>(query.size(2)));
  if (options.softcap) scores = tanh(scores / *options.softcap) * *options.softcap;
  const Tensor age = arange(first, first + query.size(1)).unsqueeze(1) - arange(keys.size(1));
  const Tensor is_seen = logical_and(age >= 0, age < options.window.value_or(1 << 30));
  return matmul(softmax(where(is_seen, scores, -infinity), -1), of_each_head(values));
}

TEST(CachedAttention, MatchesPlainOpsForAnyGroupWindowCapAndCacheDtype) {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<std::int64_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  for (int round = 0; round < 120; ++round) {
    const std::int64_t heads = one_of({1, 2});
    const std::int64_t group = one_of({1, 2, 3, 4, 7});
    const std::int64_t count = one_of({1, 1, 1, 3, 40});
    const std::int64_t features = one_of({6, 16, 64, 80});
    const std::int64_t value_features = one_of({features, 32});
    const std::int64_t firsts[] = {one_of({0, 1, 30, 200, 600, 1100}), one_of({0, 65})};
    const DType dtype = std::array{DType::f32, DType::f16, DType::bf16}[round % 3];
    CachedAttentionOptions options;
    if (round % 4 == 1) options.window = one_of({1, 5, 37, 550});
    if (round % 5 == 2) options.softcap = 1.5;
    SCOPED_TRACE(round);

    const std::int64_t capacity = std::max(firsts[0], firsts[1]) + count + 3;
    const Tensor query = randn({2, count, heads * group, features}).transpose(1, 2);
    const Tensor keys = randn({2, heads, capacity, features}).to(dtype);
    const Tensor values = randn({2, heads, capacity, value_features}).to(dtype);
    Tensors expected;
    for (const std::int64_t member : {0, 1}) {
      const std::int64_t used = firsts[member] + count;
      expected.push_back(by_hand(query(member), keys(member).narrow(1, 0, used),
                                 values(member).narrow(1, 0, used), firsts[member], options));
      for (const Tensor& cache : {keys, values}) cache(member).slice(1, used).fill_(not_a_number);
    }
    for (const Device device : Device::all()) {
      // A software GPU compiles a kernel for each case, so it gets only a few.
      if (!device.is_cpu() && round > 2) continue;
      const Tensor result = cached_attention(query.to(device), keys.to(device), values.to(device),
                                             tensor({firsts[0], firsts[1]}).to(device), options);
      EXPECT_TRUE(matches(result.to(Device()), stack(expected, 0).to(DType::f32), {.atol = 1e-5}));
    }
  }
}

TEST(CachedAttention, HasTheGradientOfItsWindowAndCap) {
  const auto tracked = [](const Shape& shape) {
    return randn(shape, {.dtype = DType::f64}).requires_grad_();
  };
  const Tensors in = {tracked({1, 4, 5, 3}), tracked({1, 2, 7, 3}), tracked({1, 2, 7, 3})};
  const CachedAttentionOptions options = {.window = 3, .softcap = 0.7};
  const Gradients ours =
      backward(sum(square(cached_attention(in[0], in[1], in[2], tensor({2}), options))));
  const Gradients plain = backward(sum(square(by_hand(in[0](0), in[1](0), in[2](0), 2, options))));
  for (const Tensor& each : in) EXPECT_TRUE(matches(ours[each], plain[each], {.atol = 1e-12}));
}

TEST(CachedAttention, RefusesABadWindowCapOrCacheDtype) {
  const Tensor x = ones({1, 1, 1, 4});
  const Tensor at = tensor({0});
  EXPECT_TRUE(throws([&] { cached_attention(x, x, x, at, {.window = 0}); }, ErrorKind::argument,
                     {"window"}));
  EXPECT_TRUE(throws([&] { cached_attention(x, x, x, at, {.softcap = 0}); }, ErrorKind::argument,
                     {"softcap"}));
  EXPECT_TRUE(throws([&] { cached_attention(x.to(DType::f16), x, x, at); }, ErrorKind::dtype, {}));
}

TEST(UpdateCache, RoundsEachMembersEntriesIntoTheirPlace) {
  for (const Device device : Device::all()) {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      const DType cache_dtype = dtype == DType::f32 ? DType::f16 : dtype;
      const Tensor caches = zeros({2, 2, 3, 6, 5}, {cache_dtype, device});
      const Tensor added = randn({2, 2, 2, 3, 5}).to(dtype).transpose(2, 3);
      const Tensor there = added.to(device);
      update_cache(caches(0), caches(1), there(0), there(1), tensor({4, 1}).to(device));
      const Tensor expected = zeros(caches.shape(), {cache_dtype});
      expected.select(1, 0).narrow(2, 4, 2).copy_(added.select(1, 0).to(cache_dtype));
      expected.select(1, 1).narrow(2, 1, 2).copy_(added.select(1, 1).to(cache_dtype));
      EXPECT_TRUE(matches(caches.to(Device()), expected));
    }
  }
}

TEST(UpdateCache, RefusesWhatDoesNotFitAndWritesNothing) {
  const Tensor caches = zeros({2, 2, 1, 4, 3});
  const Tensor added = ones({2, 1, 2, 3});
  for (const int position : {-1, 3}) {
    EXPECT_TRUE(
        throws([&] { update_cache(caches(0), caches(1), added, added, tensor({0, position})); },
               ErrorKind::index, {"update_cache", "cache of 4"}));
  }
  EXPECT_TRUE(throws([&] { update_cache(caches(0), caches(1), added, added(0), tensor({0})); },
                     ErrorKind::shape, {"[1, 2, 3]"}));
  EXPECT_TRUE(matches(caches, zeros(caches.shape())));
}

TEST(RotaryEmbedding, GivesInF32WhatItGivesInF64) {
  const Tensor x = randn({2, 70, 5, 46}).transpose(1, 2);
  for (const bool interleaved : {false, true}) {
    for (const Tensor& positions : {arange(70), randint(0, 99, {2, 1, 70}), tensor({3})}) {
      const RotaryOptions options = {.frequencies = rand({19}), .interleaved = interleaved};
      const Tensor exact = rotary_embedding(x.to(DType::f64), positions, options);
      EXPECT_TRUE(
          matches(rotary_embedding(x, positions, options), exact.to(DType::f32), {.atol = 1e-4}));
    }
  }
}

TEST(RotaryEmbedding, HasTheSameGradientsInF32) {
  for (const bool learns_frequencies : {false, true}) {
    const Tensor x = randn({3, 4, 8}).requires_grad_();
    const Tensor frequencies = rand({3}).requires_grad_(learns_frequencies);
    const Tensor weights = randn({3, 4, 8});
    const auto gradients = [&](DType dtype) {
      const Tensor y = rotary_embedding(x.to(dtype), arange(4), {.frequencies = frequencies});
      return backward(sum(y * weights.to(dtype)));
    };
    const Gradients fused = gradients(DType::f32);
    const Gradients plain = gradients(DType::f64);
    EXPECT_TRUE(matches(fused[x], plain[x], {.atol = 1e-5}));
    if (!learns_frequencies) continue;
    EXPECT_TRUE(matches(fused[frequencies], plain[frequencies], {.atol = 1e-4}));
  }
}

TEST(RotaryEmbedding, LetsItsPositionsAdvanceBeforeTheBackwardPass) {
  const Tensor x = zeros({1, 2}).requires_grad_();
  const Tensor position = tensor({3});
  const Tensor frequency = tensor({0.5});
  const Tensor y = rotary_embedding(x, position, {.frequencies = frequency});
  position.add_(1);
  frequency.zero_();
  EXPECT_TRUE(matches(backward(y(0, 0))[x], tensor({{std::cos(1.5), -std::sin(1.5)}}), {1e-5}));
}

}  // namespace
}  // namespace weft::test::decoding_test
