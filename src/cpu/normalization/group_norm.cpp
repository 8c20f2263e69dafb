// A task is one group of one sample. It is read from memory once, and the later passes over it hit
// the cache.

#include "cpu/normalization/group_norm.h"

#include <cmath>

#include <weft/threads.h>

#include "cpu/copy/elements.h"
#include "cpu/normalization/norm_loops.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

/// One group of one sample, with its statistics. Planes are numbered through the whole batch.
template <class T>
struct NormGroup {
  std::int64_t first_plane;
  std::int64_t end_plane;
  double count;
  T mean;
  double inverse_deviation;
};

template <class T, class Visit>
void for_groups(const GroupNorm<T>& norm, const NormLoops<T>& loops, const Visit& visit) {
  const std::int64_t planes = norm.shape.size / norm.groups;
  const std::int64_t width = planes * norm.shape.inner;
  const auto count = static_cast<double>(width);
  parallel_for(
      norm.shape.outer * norm.groups, grain_for(width + 32 * planes),
      [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t group = begin; group < end; ++group) {
          const auto [mean, squares] = loops.moments(norm.x + group * width, width);
          visit(NormGroup<T>{group * planes, (group + 1) * planes, count, static_cast<T>(mean),
                             1 / std::sqrt(squares / count + norm.eps)});
        }
      });
}

template <class T>
double plane_weight(const GroupNorm<T>& norm, std::int64_t plane) {
  return norm.weight ? norm.weight[plane % norm.shape.size] : 1;
}

}  // namespace

template <class T>
void group_norm(const GroupNorm<T>& norm, const T* bias, T* y) {
  const auto loops = NormLoops<T>::for_this_cpu();
  const std::int64_t area = norm.shape.inner;
  for_groups(norm, loops, [&](const NormGroup<T>& group) {
    for (std::int64_t plane = group.first_plane; plane < group.end_plane; ++plane) {
      const auto scale = static_cast<T>(group.inverse_deviation * plane_weight(norm, plane));
      loops.affine(norm.x + plane * area, nullptr,
                   {group.mean, scale, bias ? bias[plane % norm.shape.size] : 0, 0}, nullptr,
                   y + plane * area, area);
    }
  });
}

template <class T>
void group_norm_backward(const GroupNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                         T* grad_bias) {
  const auto loops = NormLoops<T>::for_this_cpu();
  const std::int64_t area = norm.shape.inner;
  const Scratch<NormSums> sums(norm.shape.outer * norm.shape.size);
  for_groups(norm, loops, [&](const NormGroup<T>& group) {
    // grad_x = (g - mean(g) - n * mean(g * n)) / std, where g is grad * weight and n is the
    // normalized x.
    const double inverse = group.inverse_deviation;
    double grad_sum = 0;
    double grad_dot = 0;
    for (std::int64_t plane = group.first_plane; plane < group.end_plane; ++plane) {
      sums[plane] =
          loops.gradient_sums(grad + plane * area, norm.x + plane * area, group.mean, area);
      sums[plane][1] *= inverse;
      grad_sum += sums[plane][0] * plane_weight(norm, plane);
      grad_dot += sums[plane][1] * plane_weight(norm, plane);
    }
    for (std::int64_t plane = group.first_plane; plane < group.end_plane; ++plane) {
      loops.affine(norm.x + plane * area, grad + plane * area,
                   {group.mean, static_cast<T>(-inverse * inverse * grad_dot / group.count),
                    static_cast<T>(-inverse * grad_sum / group.count),
                    static_cast<T>(inverse * plane_weight(norm, plane))},
                   nullptr, grad_x + plane * area, area);
    }
  });

  for (std::int64_t channel = 0; channel < norm.shape.size; ++channel) {
    NormSums total = {};
    for (std::int64_t n = 0; n < norm.shape.outer; ++n) {
      total[0] += sums[n * norm.shape.size + channel][0];
      total[1] += sums[n * norm.shape.size + channel][1];
    }
    grad_bias[channel] = static_cast<T>(total[0]);
    grad_weight[channel] = static_cast<T>(total[1]);
  }
}

template void group_norm(const GroupNorm<float>&, const float*, float*);
template void group_norm(const GroupNorm<double>&, const double*, double*);
template void group_norm_backward(const GroupNorm<float>&, const float*, float*, float*, float*);
template void group_norm_backward(const GroupNorm<double>&, const double*, double*, double*,
                                  double*);

}  // namespace weft::cpu
