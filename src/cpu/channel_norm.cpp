// Sums are taken over pieces of a channel, each while it is in the cache, and then combined in f64.
// A piece is a plane: one channel of one sample. Where planes are too small to fill a vector, each
// sample is a row of a matrix instead, and a piece is a stretch of one of its columns.

#include "cpu/channel_norm.h"

#include <algorithm>
#include <cmath>

#include <weft/threads.h>

#include "cpu/elements.h"
#include "cpu/norm_loops.h"
#include "cpu/scratch.h"

namespace weft::cpu {
namespace {

bool goes_by_columns(AroundAxis shape) { return shape.inner < least_norm_plane; }

/// Calls `visit(plane, channel, offset of the plane)` for all planes, in parallel.
template <class Visit>
void for_planes(AroundAxis shape, const Visit& visit) {
  parallel_for(shape.outer * shape.size, grain_for(shape.inner + 32),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t plane = begin; plane < end; ++plane)
                   visit(plane, plane % shape.size, plane * shape.inner);
               });
}

/// The sums of all pieces.
class Pieces {
 public:
  /// `of_plane(channel, offset)` gives a plane's, and `of_block(column, offset, block, sums)`
  /// writes those of a block of the matrix.
  template <class OfPlane, class OfBlock>
  Pieces(AroundAxis shape, const OfPlane& of_plane, const OfBlock& of_block)
      : shape_(shape),
        height_(goes_by_columns(shape) ? ColumnBlock::most_rows : 1),
        abreast_(goes_by_columns(shape) ? shape.inner : 1),
        sums_(ceil_div(shape.outer, height_) * shape.size * abreast_) {
    if (goes_by_columns(shape)) {
      sum_blocks(of_block);
      return;
    }
    for_planes(shape, [&](std::int64_t plane, std::int64_t channel, std::int64_t at) {
      sums_[plane] = of_plane(channel, at);
    });
  }

  /// Calls `visit(sums, number of elements)` for each piece of a channel.
  template <class Visit>
  void of_channel(std::int64_t channel, const Visit& visit) const {
    const std::int64_t width = shape_.inner / abreast_;
    for (std::int64_t layer = 0; layer * height_ < shape_.outer; ++layer) {
      const auto count =
          static_cast<double>(std::min(height_, shape_.outer - layer * height_) * width);
      for (std::int64_t i = 0; i < abreast_; ++i) {
        visit(sums_[(layer * shape_.size + channel) * abreast_ + i], count);
      }
    }
  }

 private:
  template <class OfBlock>
  void sum_blocks(const OfBlock& of_block) const {
    constexpr std::int64_t width = ColumnBlock::most_columns;
    const std::int64_t columns = shape_.size * shape_.inner;
    const std::int64_t across = ceil_div(columns, width);
    const auto sum_range = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t task = begin; task < end; ++task) {
        const std::int64_t layer = task / across;
        const std::int64_t column = task % across * width;
        const ColumnBlock block{std::min(height_, shape_.outer - layer * height_),
                                std::min(width, columns - column), columns};
        of_block(column, layer * height_ * columns + column, block,
                 &sums_[layer * columns + column]);
      }
    };
    parallel_for(ceil_div(shape_.outer, height_) * across,
                 grain_for(std::min(height_, shape_.outer) * std::min(width, columns)), sum_range);
  }

  AroundAxis shape_;
  std::int64_t height_;   // The samples that a piece spans.
  std::int64_t abreast_;  // The pieces that a plane has a part in.
  Scratch<NormSums> sums_;
};

/// `of_channel(channel)` for each column of the matrix, or nothing if there is none.
template <class T, class OfChannel>
Scratch<T> by_column(AroundAxis shape, const OfChannel& of_channel) {
  if (!goes_by_columns(shape)) return {};
  Scratch<T> values(shape.size * shape.inner);
  for (std::int64_t channel = 0; channel < shape.size; ++channel) {
    std::fill_n(&values[channel * shape.inner], shape.inner, of_channel(channel));
  }
  return values;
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
                   const Scratch<NormFactors<T>>& factors, T* y) {
  const auto loops = NormLoops<T>::for_this_cpu();
  const AroundAxis shape = norm.shape;
  if (!goes_by_columns(shape)) {
    return for_planes(shape, [&](std::int64_t /*plane*/, std::int64_t channel, std::int64_t at) {
      loops.affine(norm.x + at, extra ? extra + at : nullptr, factors[channel], y + at,
                   shape.inner);
    });
  }
  const auto spread = [&](T NormFactors<T>::* factor) {
    return by_column<T>(shape, [&](std::int64_t channel) { return factors[channel].*factor; });
  };
  const NormFactors<Scratch<T>> all{spread(&NormFactors<T>::mean), spread(&NormFactors<T>::x_scale),
                                    spread(&NormFactors<T>::shift),
                                    spread(&NormFactors<T>::extra_scale)};
  const NormFactors<const T*> arrays{all.mean.data(), all.x_scale.data(), all.shift.data(),
                                     all.extra_scale.data()};
  const std::int64_t columns = shape.size * shape.inner;
  parallel_for(shape.outer, grain_for(columns + 32), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin * columns; at < end * columns; at += columns) {
      loops.column_affine(norm.x + at, extra ? extra + at : nullptr, arrays, y + at, columns);
    }
  });
}

}  // namespace

template <class T>
void channel_moments(AroundAxis shape, const T* x, T* mean, T* variance) {
  const auto loops = NormLoops<T>::for_this_cpu();
  const Pieces pieces(
      shape,
      [&](std::int64_t /*channel*/, std::int64_t at) { return loops.moments(x + at, shape.inner); },
      [&](std::int64_t /*column*/, std::int64_t at, ColumnBlock block, NormSums* sums) {
        loops.column_moments(x + at, block, sums);
      });
  const auto all = static_cast<double>(shape.outer * shape.inner);
  for (std::int64_t channel = 0; channel < shape.size; ++channel) {
    // Distances from one element keep the mean of equal values exact.
    const T first = x[channel * shape.inner];
    const double origin = std::isfinite(first) ? first : 0;
    double total = 0;
    pieces.of_channel(channel,
                      [&](NormSums own, double count) { total += (own[0] - origin) * count; });
    const double center = origin + total / all;
    // The squares within pieces, and those between them.
    double squares = 0;
    pieces.of_channel(channel, [&](NormSums own, double count) {
      squares += own[1] + (own[0] - center) * (own[0] - center) * count;
    });
    mean[channel] = static_cast<T>(center);
    variance[channel] = static_cast<T>(squares / all);
  }
}

template <class T>
void channel_norm(const ChannelNorm<T>& norm, const T* bias, T* y) {
  const Scratch<NormFactors<T>> factors(norm.shape.size);
  for (std::int64_t channel = 0; channel < norm.shape.size; ++channel) {
    factors[channel] = {norm.mean[channel], static_cast<T>(scale_of(norm, channel)),
                        bias ? bias[channel] : 0, 0};
  }
  apply_factors<T>(norm, nullptr, factors, y);
}

template <class T>
void channel_norm_backward(const ChannelNorm<T>& norm, const T* grad, T* grad_x, T* grad_weight,
                           T* grad_bias) {
  const auto loops = NormLoops<T>::for_this_cpu();
  const AroundAxis shape = norm.shape;
  const Scratch<T> means =
      by_column<T>(shape, [&](std::int64_t channel) { return norm.mean[channel]; });
  const Pieces pieces(
      shape,
      [&](std::int64_t channel, std::int64_t at) {
        return loops.gradient_sums(grad + at, norm.x + at, norm.mean[channel], shape.inner);
      },
      [&](std::int64_t column, std::int64_t at, ColumnBlock block, NormSums* sums) {
        loops.column_gradient_sums(grad + at, norm.x + at, &means[column], block, sums);
      });

  // The gradient loses its parts along the constant channel and along the normalized one.
  const auto count = static_cast<double>(shape.outer * shape.inner);
  const Scratch<NormFactors<T>> factors(shape.size);
  for (std::int64_t channel = 0; channel < shape.size; ++channel) {
    double level = 0;
    double along = 0;
    pieces.of_channel(channel, [&](NormSums own, double /*count*/) {
      level += own[0];
      along += own[1];
    });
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
