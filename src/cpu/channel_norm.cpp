// All work is on planes: one channel of one sample. Planes are taken in memory order, each while it
// is in the cache, and what they give is then combined per channel in f64.

#include "cpu/channel_norm.h"

#include <weft/threads.h>

#include "cpu/elements.h"
#include "cpu/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/channel_norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"
#include "cpu/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// The sums of grad and of grad (x - mean).
template <class T>
std::array<double, 2> plane_gradient_sums(const T* grad, const T* x, T mean, std::int64_t count) {
  const auto center = hn::Set(hn::ScalableTag<T>(), mean);
  const double along = sum_row<T>(
      count, [=](auto at) HWY_ATTR { return hn::Mul(at.load(grad), hn::Sub(at.load(x), center)); });
  return {sum_row<T>(count, [=](auto at) HWY_ATTR { return at.load(grad); }), along};
}

/// The mean of a plane, and the sum of its squared distances from that.
template <class T>
std::array<double, 2> plane_moments(const T* x, std::int64_t count) {
  const double mean = mean_of_row(x, count);
  const auto center = splat(hn::ScalableTag<T>(), mean);
  return {mean, sum_row<T>(count, [=](auto at) HWY_ATTR {
            const auto distance = hn::Sub(at.load(x), center);
            return hn::Mul(distance, distance);
          })};
}

/// `extra` may be null.
template <class T>
void plane_affine(const T* x, const T* extra, const PlaneAffine<T>& factors, T* y,
                  std::int64_t count) {
  const hn::ScalableTag<T> d;
  const auto mean = hn::Set(d, factors.mean);
  const auto x_scale = hn::Set(d, factors.x_scale);
  const auto shift = hn::Set(d, factors.shift);
  const auto extra_scale = hn::Set(d, factors.extra_scale);
  for_row<T>(count, [=](auto at) HWY_ATTR {
    const auto v = hn::MulAdd(hn::Sub(at.load(x), mean), x_scale, shift);
    at.store(extra ? hn::MulAdd(at.load(extra), extra_scale, v) : v, y);
  });
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
namespace {

using Pair = std::array<double, 2>;

/// Calls `visit(plane, channel, offset of the plane)` for all planes, in parallel.
template <class Visit>
void for_planes(AroundAxis shape, const Visit& visit) {
  parallel_for(shape.outer * shape.size, grain_for(shape.inner + 32),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t plane = begin; plane < end; ++plane)
                   visit(plane, plane % shape.size, plane * shape.inner);
               });
}

template <class T>
double inverse_deviation(const ChannelNorm<T>& norm, std::int64_t channel) {
  return 1 / std::sqrt(norm.variance[channel] + norm.eps);
}

template <class T>
double scale_of(const ChannelNorm<T>& norm, std::int64_t channel) {
  return inverse_deviation(norm, channel) * (norm.weight ? norm.weight[channel] : 1);
}

template <class T>
void apply_factors(const ChannelNorm<T>& norm, const T* extra,
                   const Scratch<PlaneAffine<T>>& factors, T* y) {
  const auto kernel = WEFT_DISPATCH(plane_affine<T>);
  for_planes(norm.shape, [&](std::int64_t /*plane*/, std::int64_t channel, std::int64_t at) {
    kernel(norm.x + at, extra ? extra + at : nullptr, factors[channel], y + at, norm.shape.inner);
  });
}

}  // namespace

template <class T>
void channel_moments(AroundAxis shape, const T* x, T* mean, T* variance) {
  const Scratch<Pair> moments(shape.outer * shape.size);
  const auto kernel = WEFT_DISPATCH(plane_moments<T>);
  for_planes(shape, [&](std::int64_t plane, std::int64_t /*channel*/, std::int64_t at) {
    moments[plane] = kernel(x + at, shape.inner);
  });
  const auto batch = static_cast<double>(shape.outer);
  for (std::int64_t channel = 0; channel < shape.size; ++channel) {
    double center = 0;
    for (std::int64_t n = 0; n < shape.outer; ++n) center += moments[n * shape.size + channel][0];
    center /= batch;
    // The variance within planes, and that between them.
    double within = 0;
    double between = 0;
    for (std::int64_t n = 0; n < shape.outer; ++n) {
      const auto [plane_mean, squares] = moments[n * shape.size + channel];
      within += squares;
      between += (plane_mean - center) * (plane_mean - center);
    }
    mean[channel] = static_cast<T>(center);
    variance[channel] =
        static_cast<T>((within / static_cast<double>(shape.inner) + between) / batch);
  }
}

template <class T>
void channel_norm(const ChannelNorm<T>& norm, const T* bias, T* y) {
  const Scratch<PlaneAffine<T>> factors(norm.shape.size);
  for (std::int64_t channel = 0; channel < norm.shape.size; ++channel) {
    factors[channel] = {norm.mean[channel], static_cast<T>(scale_of(norm, channel)),
                        bias ? bias[channel] : 0, 0};
  }
  apply_factors<T>(norm, nullptr, factors, y);
}

template <class T>
void channel_norm_backward(const ChannelNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                           T* grad_bias) {
  const AroundAxis shape = norm.shape;
  const Scratch<Pair> sums(shape.outer * shape.size);
  const auto kernel = WEFT_DISPATCH(plane_gradient_sums<T>);
  for_planes(shape, [&](std::int64_t plane, std::int64_t channel, std::int64_t at) {
    sums[plane] = kernel(grad + at, norm.x + at, norm.mean[channel], shape.inner);
  });

  // The gradient loses its parts along the constant channel and along the normalized one.
  const auto count = static_cast<double>(shape.outer * shape.inner);
  const Scratch<PlaneAffine<T>> factors(shape.size);
  for (std::int64_t channel = 0; channel < shape.size; ++channel) {
    double level = 0;
    double along = 0;
    for (std::int64_t n = 0; n < shape.outer; ++n) {
      level += sums[n * shape.size + channel][0];
      along += sums[n * shape.size + channel][1];
    }
    const double inverse = inverse_deviation(norm, channel);
    const double scale = scale_of(norm, channel);
    grad_weight[channel] = static_cast<T>(along * inverse);
    grad_bias[channel] = static_cast<T>(level);
    factors[channel] = {norm.mean[channel],
                        static_cast<T>(-scale * inverse * inverse * along / count),
                        static_cast<T>(-scale * level / count), static_cast<T>(scale)};
  }
  apply_factors(norm, grad, factors, grad_x);
}

template void channel_moments(AroundAxis, const float*, float*, float*);
template void channel_moments(AroundAxis, const double*, double*, double*);
template void channel_norm(const ChannelNorm<float>&, const float*, float*);
template void channel_norm(const ChannelNorm<double>&, const double*, double*);
template void channel_norm_backward(const ChannelNorm<float>&, const float*, float*, float*,
                                    float*);
template void channel_norm_backward(const ChannelNorm<double>&, const double*, double*, double*,
                                    double*);

}  // namespace weft::cpu
#endif
