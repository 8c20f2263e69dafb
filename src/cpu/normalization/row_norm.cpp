// A row is read from memory once, and the later passes over it hit the cache. That makes its
// statistics so cheap that the backward pass computes them again rather than have them saved.

#include "cpu/normalization/row_norm.h"

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/reduction/fold.h"
#include "cpu/scratch.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/row_norm.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// The normalized row is (x - mean) * scale.
template <class T>
struct RowStatistics {
  T mean;
  T scale;
};

template <class T>
RowStatistics<T> row_statistics(const RowNorm<T>& norm, const T* x) {
  const auto width = static_cast<double>(norm.width);
  const double mean = norm.centered ? mean_of_row(x, norm.width) : 0;
  const auto center = splat(hn::ScalableTag<T>(), mean);
  const double squares = sum_row<T>(norm.width, [=](auto at) HWY_ATTR {
    const auto distance = hn::Sub(at.load(x), center);
    return hn::Mul(distance, distance);
  });
  return {static_cast<T>(mean), static_cast<T>(1 / std::sqrt(squares / width + norm.eps))};
}

template <class T>
void normalize_rows(const RowNorm<T>& norm, const T* bias, T* out, std::int64_t begin,
                    std::int64_t end) {
  const hn::ScalableTag<T> d;
  const T* weight = norm.weight;
  for (std::int64_t row = begin; row < end; ++row) {
    const T* x = norm.x + row * norm.width;
    T* y = out + row * norm.width;
    const RowStatistics<T> statistics = row_statistics(norm, x);
    const auto mean = hn::Set(d, statistics.mean);
    const auto scale = hn::Set(d, statistics.scale);
    for_row<T>(norm.width, [=](auto at) HWY_ATTR {
      auto v = hn::Mul(hn::Sub(at.load(x), mean), scale);
      if (weight) v = hn::Mul(v, at.load(weight));
      at.store(bias ? hn::Add(v, at.load(bias)) : v, y);
    });
  }
}

/// Adds the rows' parts of the weight's and the bias's gradients to the two rows at `sums`.
template <class T>
void differentiate_rows(const RowNorm<T>& norm, const T* grads, T* out, T* sums, std::int64_t begin,
                        std::int64_t end) {
  const hn::ScalableTag<T> d;
  const std::int64_t width = norm.width;
  const T* weight = norm.weight;
  for (std::int64_t row = begin; row < end; ++row) {
    const T* x = norm.x + row * width;
    const T* grad = grads + row * width;
    T* grad_x = out + row * width;
    const RowStatistics<T> statistics = row_statistics(norm, x);
    const auto mean = hn::Set(d, statistics.mean);
    const auto scale = hn::Set(d, statistics.scale);
    const auto normalized = [=](auto at)
                                HWY_ATTR { return hn::Mul(hn::Sub(at.load(x), mean), scale); };
    const auto weighted = [=](auto at) HWY_ATTR {
      return weight ? hn::Mul(at.load(grad), at.load(weight)) : at.load(grad);
    };

    // grad_x = (g - mean(g) - n * mean(g * n)) * scale, where g is grad * weight and n is the
    // normalized x. RMS norm has no mean(g).
    const double grad_dot =
        sum_row<T>(width, [=](auto at) HWY_ATTR { return hn::Mul(weighted(at), normalized(at)); });
    const auto dot_mean = splat(d, grad_dot / static_cast<double>(width));
    const auto grad_mean =
        splat(d, norm.centered ? sum_row<T>(width, weighted) / static_cast<double>(width) : 0);
    for_row<T>(width, [=](auto at) HWY_ATTR {
      const auto v = normalized(at);
      const auto g = at.load(grad);
      at.store(hn::Mul(hn::NegMulAdd(v, dot_mean, hn::Sub(weighted(at), grad_mean)), scale),
               grad_x);
      at.store(hn::MulAdd(g, v, at.load(sums)), sums);
      at.store(hn::Add(g, at.load(sums + width)), sums + width);
    });
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

template <class T>
void row_norm(const RowNorm<T>& norm, const T* bias, T* y) {
  if (norm.width == 0) return;
  const auto kernel = WEFT_DISPATCH(normalize_rows<T>);
  parallel_for(norm.rows, grain_for(2 * norm.width + 128),
               [&](std::int64_t begin, std::int64_t end) { kernel(norm, bias, y, begin, end); });
}

template <class T>
void row_norm_backward(const RowNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                       T* grad_bias) {
  const std::int64_t width = norm.width;
  if (width == 0) return;
  // Each chunk of rows has its own partial sums. The chunks depend only on the shape, so the result
  // does not depend on the number of threads.
  constexpr std::int64_t most_chunks = 128;
  constexpr std::int64_t least_rows = 16;
  const std::int64_t rows =
      std::max({ceil_div(norm.rows, most_chunks), least_rows, grain_for(4 * width)});
  const std::int64_t chunks = std::max<std::int64_t>(ceil_div(norm.rows, rows), 1);
  const Scratch<T> sums(chunks * 2 * width);
  const auto kernel = WEFT_DISPATCH(differentiate_rows<T>);
  parallel_for(chunks, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t chunk = begin; chunk < end; ++chunk) {
      T* own = &sums[chunk * 2 * width];
      std::fill_n(own, 2 * width, 0);
      kernel(norm, grad, grad_x, own, chunk * rows, std::min((chunk + 1) * rows, norm.rows));
    }
  });
  fold_loops(Fold::sum, dtype_of<T>)
      .merge(sums.data(), sums.data() + 2 * width, 2 * width, chunks - 1, 2 * width);
  std::copy_n(sums.data(), width, grad_weight);
  std::copy_n(sums.data() + width, width, grad_bias);
}

template void row_norm(const RowNorm<float>&, const float*, float*);
template void row_norm(const RowNorm<double>&, const double*, double*);
template void row_norm_backward(const RowNorm<float>&, const float*, float*, float*, float*);
template void row_norm_backward(const RowNorm<double>&, const double*, double*, double*, double*);

}  // namespace weft::cpu
#endif
