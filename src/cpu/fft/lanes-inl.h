// Transforms run on a buffer in which each SIMD lane is one line of the batch, so that no butterfly
// needs a shuffle. An element is a vector of real parts and then a vector of imaginary parts. With
// one lane, that is an ordinary array of complex numbers. This file moves lines in and out.

#if defined(WEFT_CPU_FFT_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_FFT_LANES_INL_H
#undef WEFT_CPU_FFT_LANES_INL_H
#else
#define WEFT_CPU_FFT_LANES_INL_H
#endif

#include <algorithm>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE::fourier {

using Wide = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;

template <class D>
struct Complex {
  // GCC would compile an implicit constructor for another target than NEON's vectors need.
  HWY_INLINE Complex() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Complex(hn::Vec<D> real_part, hn::Vec<D> imaginary_part)
      : real(real_part), imag(imaginary_part) {}

  hn::Vec<D> real;
  hn::Vec<D> imag;
};

template <class D>
HWY_INLINE Complex<D> plus(Complex<D> a, Complex<D> b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imag, b.imag)};
}

template <class D>
HWY_INLINE Complex<D> minus(Complex<D> a, Complex<D> b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imag, b.imag)};
}

template <class D>
HWY_INLINE Complex<D> times(Complex<D> a, Complex<D> b) {
  return {hn::NegMulAdd(a.imag, b.imag, hn::Mul(a.real, b.real)),
          hn::MulAdd(a.imag, b.real, hn::Mul(a.real, b.imag))};
}

template <class D>
HWY_INLINE Complex<D> conjugate(Complex<D> a) {
  return {a.real, hn::Neg(a.imag)};
}

/// Entry `i` of a plan's table, in all lanes.
template <class D>
HWY_INLINE Complex<D> entry(const float* table, std::int64_t i) {
  return {hn::Set(D(), table[2 * i]), hn::Set(D(), table[2 * i + 1])};
}

template <class D>
struct Buffer {
  static constexpr std::int64_t lanes = lanes_of<D>;

  static Buffer at(float* first) { return {first, first + lanes}; }

  HWY_INLINE Complex<D> get(std::int64_t i) const {
    return {hn::LoadU(D(), real + 2 * lanes * i), hn::LoadU(D(), imag + 2 * lanes * i)};
  }
  HWY_INLINE void set(std::int64_t i, Complex<D> value) const {
    hn::StoreU(value.real, D(), real + 2 * lanes * i);
    hn::StoreU(value.imag, D(), imag + 2 * lanes * i);
  }
  HWY_INLINE Buffer from(std::int64_t i) const {
    return {real + 2 * lanes * i, imag + 2 * lanes * i};
  }

  /// A forward transform with the parts swapped, in its input and its output, is the inverse one.
  Buffer swapped(bool swap = true) const { return swap ? Buffer{imag, real} : *this; }
  bool is_swapped() const { return imag < real; }
  float* memory() const { return is_swapped() ? imag : real; }

  float* real;
  float* imag;
};

/// One line for each lane. Spare lanes repeat the last line.
template <class D>
struct Lines {
  /// Whether each element of a line lies right after that of the line before.
  bool are_adjacent() const {
    for (std::int64_t lane = 1; lane < lanes_of<D>; ++lane) {
      if (first[lane] != first[lane - 1] + width) return false;
    }
    return true;
  }

  float* first[lanes_of<D>];
  std::int64_t length;
  std::int64_t stride;  ///< In floats.
  int width;            ///< The floats in an element: 1 or 2.
};

/// Four floats from every fourth line, one line to each 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, float* const* lines, std::int64_t at) {
  if constexpr (lanes_of<D> == 4) {
    return hn::LoadU(d, lines[0] + at);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, lines + lanes_of<D> / 2, at),
                       load_quads(half, lines, at));
  }
}

template <class D>
HWY_INLINE void store_quads(hn::Vec<D> v, D d, float* const* lines, std::int64_t at) {
  if constexpr (lanes_of<D> == 4) {
    hn::StoreU(v, d, lines[0] + at);
  } else {
    const hn::Half<D> half;
    store_quads(hn::LowerHalf(half, v), half, lines, at);
    store_quads(hn::UpperHalf(half, v), half, lines + lanes_of<D> / 2, at);
  }
}

/// Transposes the 4 x 4 square in each 128-bit block.
template <class D>
HWY_INLINE void transpose_quads(D d, hn::Vec<D> (&v)[4]) {
#pragma GCC unroll 2
  for (int round = 0; round < 2; ++round) {
    const hn::Vec<D> second = v[1];
    const hn::Vec<D> third = v[2];
    v[1] = hn::InterleaveUpper(d, v[0], third);
    v[0] = hn::InterleaveLower(d, v[0], third);
    v[2] = hn::InterleaveLower(d, second, v[3]);
    v[3] = hn::InterleaveUpper(d, second, v[3]);
  }
}

/// Where float `i` of a line is.
template <class D>
HWY_INLINE std::int64_t position_of(const Lines<D>& lines, std::int64_t i) {
  return lines.width == 2 ? (i >> 1) * lines.stride + (i & 1) : i * lines.stride;
}

/// Makes vector i of `to` hold float i of each line.
template <class D>
HWY_NOINLINE void load_lines(float* to, const Lines<D> lines) {
  constexpr std::int64_t lanes = lanes_of<D>;
  const D d;
  const std::int64_t count = lines.length * lines.width;
  std::int64_t i = 0;
  if constexpr (lanes == 1) {
    if (lines.stride == lines.width) return void(std::copy_n(lines.first[0], count, to));
  } else if (lines.stride == lines.width) {
    for (; i + 4 <= count; i += 4) {
      hn::Vec<D> v[4];
      for (int r = 0; r < 4; ++r) v[r] = load_quads(d, lines.first + r, i);
      transpose_quads(d, v);
      for (int r = 0; r < 4; ++r) hn::StoreU(v[r], d, to + (i + r) * lanes);
    }
  } else if (lines.are_adjacent()) {
    for (const float* from = lines.first[0]; i < count; i += lines.width) {
      if (lines.width == 1) {
        hn::StoreU(hn::LoadU(d, from + i * lines.stride), d, to + i * lanes);
      } else {
        Complex<D> z;
        hn::LoadInterleaved2(d, from + (i >> 1) * lines.stride, z.real, z.imag);
        Buffer<D>::at(to).set(i >> 1, z);
      }
    }
  }
  for (; i < count; ++i) {
    const std::int64_t at = position_of(lines, i);
    for (int lane = 0; lane < lanes; ++lane) to[i * lanes + lane] = lines.first[lane][at];
  }
}

/// The inverse of `load_lines`, which also scales.
template <class D>
HWY_NOINLINE void store_lines(const Lines<D> lines, const float* from, float scale) {
  constexpr std::int64_t lanes = lanes_of<D>;
  const D d;
  const auto scaled = [=](std::int64_t at) HWY_ATTR {
    return hn::Mul(hn::LoadU(d, from + at * lanes), hn::Set(d, scale));
  };
  const std::int64_t count = lines.length * lines.width;
  std::int64_t i = 0;
  if constexpr (lanes == 1) {
    for (; lines.stride == lines.width && i < count; ++i) lines.first[0][i] = from[i] * scale;
  } else if (lines.stride == lines.width) {
    for (; i + 4 <= count; i += 4) {
      hn::Vec<D> v[4];
      for (int r = 0; r < 4; ++r) v[r] = scaled(i + r);
      transpose_quads(d, v);
      for (int r = 0; r < 4; ++r) store_quads(v[r], d, lines.first + r, i);
    }
  } else if (lines.are_adjacent()) {
    for (float* to = lines.first[0]; i < count; i += lines.width) {
      if (lines.width == 1) {
        hn::StoreU(scaled(i), d, to + i * lines.stride);
      } else {
        hn::StoreInterleaved2(scaled(i), scaled(i + 1), d, to + (i >> 1) * lines.stride);
      }
    }
  }
  for (; i < count; ++i) {
    const std::int64_t at = position_of(lines, i);
    for (int lane = 0; lane < lanes; ++lane) lines.first[lane][at] = from[i * lanes + lane] * scale;
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE::fourier
HWY_AFTER_NAMESPACE();

#endif
