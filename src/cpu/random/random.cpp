// Bits are made for a chunk of elements at a time, and turned into values while in the L1 cache.
// That step is plain IEEE arithmetic, which the compiler vectorizes but may not fuse or reorder, so
// every target gives the same values.

#include "cpu/random/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include <weft/threads.h>

#include "core/arithmetic.h"
#include "cpu/copy/convert.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/random.cpp"
#endif
#include <hwy/foreach_target.h>

#include "core/tensor_impl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

/// Each 64-bit lane computes one Philox block. The lane's low half holds a 32-bit word of the
/// state, and its high half is ignored.
void philox(std::uint32_t* words, Draw draw, std::uint64_t first_block, std::int64_t count) {
  using D = hn::ScalableTag<std::uint64_t>;
  const D d;
  const hn::Repartition<std::uint32_t, D> d32;
  constexpr std::int64_t lanes = lanes_of<D>;
  for (std::int64_t done = 0; done < count; done += lanes) {
    auto c0 = hn::Add(hn::Set(d, first_block + done), hn::Iota(d, 0));
    auto c1 = hn::ShiftRight<32>(c0);
    auto c2 = hn::Set(d, draw.number);
    auto c3 = hn::ShiftRight<32>(c2);
#pragma GCC unroll 10
    for (std::uint64_t round = 0; round < 10; ++round) {
      const auto key0 = hn::Set(d, draw.seed + round * 0x9E3779B9);
      const auto key1 = hn::Set(d, (draw.seed >> 32) + round * 0xBB67AE85);
      const auto product0 = hn::MulEven(hn::BitCast(d32, c0), hn::Set(d32, 0xD2511F53));
      const auto product1 = hn::MulEven(hn::BitCast(d32, c2), hn::Set(d32, 0xCD9E8D57));
      c0 = hn::Xor(hn::ShiftRight<32>(product1), hn::Xor(c1, key0));
      c2 = hn::Xor(hn::ShiftRight<32>(product0), hn::Xor(c3, key1));
      c1 = product1;
      c3 = product0;
    }
    const auto low_half = hn::Set(d, 0xFFFFFFFF);
    std::uint64_t blocks[2 * lanes];
    hn::StoreInterleaved2(hn::Or(hn::And(c0, low_half), hn::ShiftLeft<32>(c1)),
                          hn::Or(hn::And(c2, low_half), hn::ShiftLeft<32>(c3)), d, blocks);
    if (done + lanes <= count) {
      std::memcpy(words + 4 * done, blocks, sizeof blocks);
    } else {
      std::memcpy(words + 4 * done, blocks, (count - done) * 4 * sizeof *words);
    }
  }
}

namespace {

constexpr std::int64_t random_chunk_size = 512;
constexpr std::int64_t chunks_per_task = 8;

/// The random bits that one element of `T` takes.
template <class T>
using RandomBits = hwy::MakeUnsigned<T>;

/// Fills `out` from `transform(values, bits, count, position)`, which makes `count` values of `T`.
/// `count` is rounded up to whole blocks.
template <class T, class Transform>
void fill_chunks(const Tensor& out, Draw draw, const Transform& transform) {
  constexpr std::int64_t per_block = 16 / sizeof(T);
  auto* const first = static_cast<std::byte*>(address_of(out));
  const std::int64_t total = out.numel();
  const DType dtype = out.dtype();
  const auto fill_range = [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    std::uint32_t words[random_chunk_size / per_block * 4];
    RandomBits<T> bits[random_chunk_size];
    T values[random_chunk_size];
    for (std::int64_t chunk = begin; chunk < end; ++chunk) {
      const std::int64_t position = chunk * random_chunk_size;
      const std::int64_t count = std::min(random_chunk_size, total - position);
      const std::int64_t blocks = ceil_div(count, per_block);
      HWY_NAMESPACE::philox(words, draw, position / per_block, blocks);
      std::memcpy(bits, words, blocks * 4 * sizeof *words);
      transform(values, bits, blocks * per_block, position);
      convert(first + position * size_of(dtype), dtype, values, dtype_of<T>, count);
    }
  };
  parallel_for(ceil_div(total, random_chunk_size), chunks_per_task, fill_range);
}

/// Signed integers convert to floats in fewer instructions than unsigned ones.
template <class T>
HWY_INLINE T to_real(RandomBits<T> bits) {
  return static_cast<T>(static_cast<hwy::MakeSigned<T>>(bits));
}

template <class T>
void fill_uniform_as(const Tensor& out, Draw draw, int digits) {
  const int unused = 8 * static_cast<int>(sizeof(T)) - digits;
  const T step = std::ldexp(T{1}, -digits);
  fill_chunks<T>(out, draw,
                 [=](T* values, const RandomBits<T>* bits, std::int64_t count, std::int64_t)
                     HWY_ATTR {
                       for (std::int64_t i = 0; i < count; ++i) {
                         values[i] = to_real<T>(bits[i] >> unused) * step;
                       }
                     });
}

template <class T, std::size_t Count>
HWY_INLINE T horner(T x, const std::array<double, Count>& coefficients) {
  T sum = static_cast<T>(coefficients[Count - 1]);
#pragma GCC unroll 16
  for (std::size_t i = Count - 1; i > 0; --i) sum = sum * x + static_cast<T>(coefficients[i - 1]);
  return sum;
}

/// -log(u) for a normal number u in (0, 1].
template <class T>
HWY_INLINE T negative_log(T u) {
  // u = m / 2^halvings with m near 1, where log(m) = 2 atanh((m - 1) / (m + 1)) converges fast.
  constexpr int mantissa = std::numeric_limits<T>::digits - 1;
  constexpr auto series = [] {
    std::array<double, sizeof(T) == 4 ? 5 : 11> terms{};
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = 2 / static_cast<double>(2 * i + 1);
    return terms;
  }();
  const auto bits = std::bit_cast<RandomBits<T>>(u);
  const RandomBits<T> halvings =
      (std::bit_cast<RandomBits<T>>(std::numbers::sqrt2_v<T>) - bits) >> mantissa;
  const T m = std::bit_cast<T>(bits + (halvings << mantissa));
  const T s = (m - 1) / (m + 1);
  return to_real<T>(halvings) * std::numbers::ln2_v<T> - s * horner(s * s, series);
}

/// Box and Muller's transform. The angle is drawn within an eighth of a turn from the x axis, where
/// short series suffice, and two spare bits mirror it into the other three quarters.
template <class T>
void to_normal(T* HWY_RESTRICT values, const RandomBits<T>* HWY_RESTRICT bits, std::int64_t count,
               std::int64_t /*position*/) {
  constexpr T step = sizeof(T) == 4 ? 0x1p-31 : 0x1p-63;
  constexpr auto sine_series = inverse_factorials<(sizeof(T) == 4 ? 5 : 9)>(1, 2, -1);
  constexpr auto cosine_series = inverse_factorials<(sizeof(T) == 4 ? 6 : 10)>(0, 2, -1);
  for (std::int64_t i = 0; i < count; i += 2) {
    const T distance = std::sqrt(2 * negative_log((to_real<T>(bits[i] >> 1) + T{0.5}) * step));
    const T radius = (bits[i] & 1) != 0 ? -distance : distance;
    const T angle = to_real<T>(bits[i + 1] | 1) * (step * std::numbers::pi_v<T> / 4);
    const T x = radius * horner(angle * angle, cosine_series);
    const T y = radius * angle * horner(angle * angle, sine_series);
    const bool swapped = (bits[i + 1] & 1) != 0;
    values[i] = swapped ? y : x;
    values[i + 1] = swapped ? x : y;
  }
}

template <class T>
void fill_dropout_mask_as(const Tensor& out, Draw draw, double p) {
  // Only p = 1 is too large for the threshold, and then the kept value is 0 too.
  const auto threshold =
      static_cast<RandomBits<T>>(p < 1 ? std::ldexp(p, 8 * static_cast<int>(sizeof(T))) : 0);
  const auto kept = std::bit_cast<RandomBits<T>>(static_cast<T>(p < 1 ? 1 / (1 - p) : 0));
  fill_chunks<T>(out, draw,
                 [=](T* values, const RandomBits<T>* bits, std::int64_t count, std::int64_t)
                     HWY_ATTR {
                       for (std::int64_t i = 0; i < count; ++i) {
                         values[i] = std::bit_cast<T>(kept & -RandomBits<T>{bits[i] >= threshold});
                       }
                     });
}

/// Fresh bits for an element whose earlier ones were rejected. Each attempt has a key of its own.
std::uint64_t redraw(Draw draw, std::int64_t position, std::uint64_t attempt) {
  std::uint32_t words[4];
  HWY_NAMESPACE::philox(words, {draw.seed + attempt * 0x9E3779B97F4A7C15, draw.number}, position,
                        1);
  return words[0] | std::uint64_t{words[1]} << 32;
}

}  // namespace

void fill_uniform(const Tensor& out, Draw draw) {
  // Narrow floats get no more digits than they hold, since rounding could give 1.
  if (out.dtype() == DType::f64) return fill_uniform_as<double>(out, draw, 53);
  const int narrow_digits = out.dtype() == DType::f16 ? 11 : 8;
  fill_uniform_as<float>(out, draw, out.dtype() == DType::f32 ? 24 : narrow_digits);
}

void fill_normal(const Tensor& out, Draw draw) {
  if (out.dtype() == DType::f64) return fill_chunks<double>(out, draw, to_normal<double>);
  fill_chunks<float>(out, draw, to_normal<float>);
}

void fill_dropout_mask(const Tensor& out, Draw draw, double p) {
  if (out.dtype() == DType::f64) return fill_dropout_mask_as<double>(out, draw, p);
  fill_dropout_mask_as<float>(out, draw, p);
}

/// Lemire's method: the upper half of bits * range is the value, and rejecting the products whose
/// lower half is below 2^64 mod range leaves equally many for each.
void fill_integers(const Tensor& out, Draw draw, std::int64_t low, std::int64_t high) {
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  const std::uint64_t surplus = -range % range;
  const auto transform = [=](std::int64_t* values, const std::uint64_t* bits, std::int64_t count,
                             std::int64_t position) HWY_ATTR {
    for (std::int64_t i = 0; i < count; ++i) {
      std::uint64_t value = 0;
      std::uint64_t candidate = bits[i];
      for (std::uint64_t attempt = 1; hwy::Mul128(candidate, range, &value) < surplus; ++attempt) {
        candidate = redraw(draw, position + i, attempt);
      }
      values[i] = static_cast<std::int64_t>(static_cast<std::uint64_t>(low) + value);
    }
  };
  fill_chunks<std::int64_t>(out, draw, transform);
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void philox(std::uint32_t* words, Draw draw, std::uint64_t first_block, std::int64_t count) {
  WEFT_DISPATCH(philox)(words, draw, first_block, count);
}

void fill_uniform(const Tensor& out, Draw draw) { WEFT_DISPATCH(fill_uniform)(out, draw); }

void fill_normal(const Tensor& out, Draw draw) { WEFT_DISPATCH(fill_normal)(out, draw); }

void fill_integers(const Tensor& out, Draw draw, std::int64_t low, std::int64_t high) {
  WEFT_DISPATCH(fill_integers)(out, draw, low, high);
}

void fill_dropout_mask(const Tensor& out, Draw draw, double p) {
  WEFT_DISPATCH(fill_dropout_mask)(out, draw, p);
}

}  // namespace weft::cpu
#endif
