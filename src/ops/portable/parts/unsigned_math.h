#pragma once

#include <cstdint>
#include <limits>

#include <weft/tile.h>

// Tiles have only signed integers. These treat the bits of an i32 or an i64 as unsigned.

namespace weft::portable {

inline int bit_count(const tile::Value& x) { return x.dtype() == DType::i64 ? 64 : 32; }

/// The highest `count` bits, which must be fewer than all.
inline tile::Value top_bits(const tile::Value& x, int count) {
  const auto mask = static_cast<std::int64_t>((std::uint64_t{1} << count) - 1);
  return (x >> (bit_count(x) - count)) & mask;
}

inline tile::Value low_half(const tile::Value& x) { return x & 0xFFFFFFFF; }
inline tile::Value high_half(const tile::Value& x) { return top_bits(x, 32); }

/// `a < b`. Flipping the sign bits turns the unsigned order into the signed one.
inline tile::Value is_below(const tile::Value& a, const tile::Value& b) {
  const std::int64_t sign_bit = std::numeric_limits<std::int64_t>::min() >> (64 - bit_count(a));
  return (a ^ sign_bit) < (b ^ sign_bit);
}

/// The upper half of the 128-bit product of two i64.
inline tile::Value multiply_high(const tile::Value& a, const tile::Value& b) {
  const tile::Value one = high_half(a) * low_half(b) + high_half(low_half(a) * low_half(b));
  const tile::Value other = low_half(a) * high_half(b) + low_half(one);
  return high_half(a) * high_half(b) + high_half(one) + high_half(other);
}

}  // namespace weft::portable
