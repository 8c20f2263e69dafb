// Each 2D transform is a 1D transform, applied to the columns of a tile and then to its rows. The
// six transformed values are those of a polynomial at the interpolation points 0, +a, -a, +b, -b
// and infinity. The usual a = 1 and b = 2 give factors from 1/24 to 8, and several times the
// rounding error of the points used here.

#include "cpu/convolution/winograd_transform.h"

#include "cpu/simd/target.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/winograd_transform.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

// The formulas read best with short names, which this namespace keeps from other files.
namespace winograd {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr double a = 0.625;
constexpr double b = 1.5;
// The inverse of the product of a point's distances to the other finite points.
constexpr double zero_scale = 1 / (a * a * b * b);
constexpr double a_scale = 1 / (2 * a * a * (a * a - b * b));
constexpr double b_scale = 1 / (2 * b * b * (b * b - a * a));

HWY_INLINE V times(double factor, V x) { return hn::Set(D(), static_cast<float>(factor)) * x; }

HWY_INLINE V plus_times(V sum, double factor, V x) {
  return hn::MulAdd(hn::Set(D(), static_cast<float>(factor)), x, sum);
}

/// Writes a polynomial's values at a pair of opposite points, from its even and odd parts.
HWY_INLINE void at_pair(V even, double factor, V odd, V* pair) {
  pair[0] = plus_times(even, factor, odd);
  pair[1] = hn::NegMulAdd(hn::Set(D(), static_cast<float>(factor)), odd, even);
}

struct Input {
  static constexpr int from = 6;
  static constexpr int to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = plus_times(plus_times(x[4], -(a * a + b * b), x[2]), a * a * b * b, x[0]);
    at_pair(plus_times(x[4], -b * b, x[2]), a, plus_times(x[3], -b * b, x[1]), y + 1);
    at_pair(plus_times(x[4], -a * a, x[2]), b, plus_times(x[3], -a * a, x[1]), y + 3);
    y[5] = plus_times(plus_times(x[5], -(a * a + b * b), x[3]), a * a * b * b, x[1]);
  }
};

struct Filter {
  static constexpr int from = 3;
  static constexpr int to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = times(zero_scale, x[0]);
    at_pair(plus_times(times(a_scale, x[0]), a_scale * a * a, x[2]), a_scale * a, x[1], y + 1);
    at_pair(plus_times(times(b_scale, x[0]), b_scale * b * b, x[2]), b_scale * b, x[1], y + 3);
    y[5] = x[2];
  }
};

struct Output {
  static constexpr int from = 6;
  static constexpr int to = 4;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V a_even = x[1] + x[2];
    const V a_odd = x[1] - x[2];
    const V b_even = x[3] + x[4];
    const V b_odd = x[3] - x[4];
    y[0] = x[0] + a_even + b_even;
    y[1] = plus_times(times(a, a_odd), b, b_odd);
    y[2] = plus_times(times(a * a, a_even), b * b, b_even);
    y[3] = plus_times(plus_times(x[5], a * a * a, a_odd), b * b * b, b_odd);
  }
};

struct OutputAdjoint {
  static constexpr int from = 4;
  static constexpr int to = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = x[0];
    at_pair(plus_times(x[0], a * a, x[2]), a, plus_times(x[1], a * a, x[3]), y + 1);
    at_pair(plus_times(x[0], b * b, x[2]), b, plus_times(x[1], b * b, x[3]), y + 3);
    y[5] = x[3];
  }
};

struct FilterAdjoint {
  static constexpr int from = 6;
  static constexpr int to = 3;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V a_even = times(a_scale, x[1] + x[2]);
    const V b_even = times(b_scale, x[3] + x[4]);
    y[0] = plus_times(a_even + b_even, zero_scale, x[0]);
    y[1] = plus_times(times(a_scale * a, x[1] - x[2]), b_scale * b, x[3] - x[4]);
    y[2] = plus_times(plus_times(x[5], a * a, a_even), b * b, b_even);
  }
};

template <class Map>
HWY_NOINLINE void transform_with(int64_t count, const Tiles<const float> from,
                                 const Tiles<float> to, const float* bias) {
  const D d;
  constexpr int64_t lanes = lanes_of<D>;
  constexpr bool is_inverse = Map::to < Map::from;
  for (int64_t vector = 0; vector < 2 * count; ++vector) {
    const int64_t lane = vector % 2 * lanes;
    const float* source = from.data + vector / 2 * from.tile_stride + lane;
    V halfway[Map::to][Map::from];
    HWY_UNROLL(1)
    for (int j = 0; j < Map::from; ++j, source += from.column_stride) {
      V column[Map::from];
      V mapped[Map::to];
      for (int i = 0; i < Map::from; ++i) column[i] = hn::LoadU(d, source + i * from.row_stride);
      Map::apply(column, mapped);
      for (int i = 0; i < Map::to; ++i) halfway[i][j] = mapped[i];
    }

    float* target = to.data + vector / 2 * to.tile_stride + lane;
    const V offset = is_inverse && bias ? hn::LoadU(d, bias + lane) : hn::Zero(d);
    HWY_UNROLL(1)
    for (int i = 0; i < Map::to; ++i, target += to.row_stride) {
      V row[Map::to];
      Map::apply(halfway[i], row);
      for (int j = 0; j < Map::to; ++j) {
        hn::StoreU(is_inverse ? row[j] + offset : row[j], d, target + j * to.column_stride);
      }
    }
  }
}

}  // namespace winograd
}  // namespace

void transform_tiles_by_kind(TileTransform transform, int64_t count, const Tiles<const float>& from,
                             const Tiles<float>& to, const float* bias) {
  switch (transform) {
    case TileTransform::input:
      return winograd::transform_with<winograd::Input>(count, from, to, bias);
    case TileTransform::filter:
      return winograd::transform_with<winograd::Filter>(count, from, to, bias);
    case TileTransform::output:
      return winograd::transform_with<winograd::Output>(count, from, to, bias);
    case TileTransform::output_adjoint:
      return winograd::transform_with<winograd::OutputAdjoint>(count, from, to, bias);
    default:
      return winograd::transform_with<winograd::FilterAdjoint>(count, from, to, bias);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void transform_tiles(TileTransform transform, int64_t count, const Tiles<const float>& from,
                     const Tiles<float>& to, const float* bias) {
  WEFT_DISPATCH(transform_tiles_by_kind)(transform, count, from, to, bias);
}

}  // namespace weft::cpu
#endif
