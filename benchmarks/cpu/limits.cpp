// The machine's limits, from loops that share no code with weft's kernels.

#include <atomic>
#include <cstring>

#include <weft/ops/creation.h>
#include <weft/threads.h>

#include "bench.h"

namespace bench {
namespace {

constexpr std::int64_t rounds = 1 << 20;
/// Independent sums: enough for the latency of any FMA unit, and few enough for 16 registers.
constexpr int sums = 12;
constexpr int streams = 4;

std::atomic<float> sink;  // So that the loops are not optimized away.

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

template <class Vector>
struct Loops {
  static constexpr int lanes = sizeof(Vector) / sizeof(float);

  /// Returns the operations done.
  [[gnu::always_inline]] static double multiply() {
    const Vector factor = Vector{} + sink.load() * 0.0F + 0.5F;
    Vector totals[sums];
    for (int i = 0; i < sums; ++i) totals[i] = factor * static_cast<float>(i);
    for (std::int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vector& total : totals) total = total * factor + factor;
    }
    for (const Vector& total : totals) sink = total[lanes - 1];
    return 2.0 * lanes * sums * rounds;
  }

  [[gnu::always_inline]] static void read(const float* first, std::int64_t count) {
    Vector totals[streams] = {};
    for (std::int64_t i = 0; i + lanes <= count / streams; i += lanes) {
      for (int stream = 0; stream < streams; ++stream) {
        Vector next;
        std::memcpy(&next, first + stream * (count / streams) + i, sizeof next);
        totals[stream] += next;
      }
    }
    for (const Vector& total : totals) {
      for (int lane = 0; lane < lanes; ++lane) sink = total[lane];
    }
  }
};

struct Widest {
  double (*multiply)();
  void (*read)(const float*, std::int64_t);
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double multiply_avx512() { return Loops<Floats16>::multiply(); }
[[gnu::target("avx2,fma")]] double multiply_avx2() { return Loops<Floats8>::multiply(); }
[[gnu::target("avx2")]] void read_avx2(const float* first, std::int64_t count) {
  Loops<Floats8>::read(first, count);
}
#endif

Widest widest_loops() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return {multiply_avx512, read_avx2};
  if (__builtin_cpu_supports("avx2")) return {multiply_avx2, read_avx2};
#endif
  return {[] { return Loops<Floats4>::multiply(); },
          [](const float* first, std::int64_t count) { Loops<Floats4>::read(first, count); }};
}

}  // namespace

double peak_flops(double seconds) {
  const Widest loops = widest_loops();
  const int threads = weft::num_threads();
  const double time = shortest_time(seconds, [&] {
    weft::parallel_for(threads, 1, [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; ++begin) loops.multiply();
    });
  });
  return threads * loops.multiply() / time;
}

double peak_bytes_per_second(double seconds) {
  constexpr std::int64_t line = 16 * streams;
  const Widest loops = widest_loops();
  // Far more than any cache holds.
  const weft::Tensor memory = weft::ones({std::int64_t{1} << 28});
  const float* first = memory.data<const float>();
  const double time = shortest_time(seconds, [&] {
    weft::parallel_for(memory.numel() / line, 1, [&](std::int64_t begin, std::int64_t end) {
      loops.read(first + begin * line, (end - begin) * line);
    });
  });
  return static_cast<double>(memory.numel() * sizeof(float)) / time;
}

}  // namespace bench
