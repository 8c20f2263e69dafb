#include <weft/half.h>

#include <bit>
#include <cmath>
#include <limits>

namespace weft {
namespace {

constexpr int float_mantissa = 23;
constexpr int float_bias = 127;
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// Drops the low `count` bits, rounding to nearest even.
constexpr std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

/// The exponent and mantissa fields of |value| in a narrower format, with no limit on the exponent.
std::uint32_t encode_magnitude(float value, int mantissa, int bias) {
  const float magnitude = std::fabs(value);
  if (magnitude < std::ldexp(1.0F, 1 - bias)) {
    return static_cast<std::uint32_t>(std::nearbyint(std::ldexp(magnitude, bias - 1 + mantissa)));
  }
  const auto rebias = static_cast<std::uint32_t>(float_bias - bias) << float_mantissa;
  return round_off(std::bit_cast<std::uint32_t>(magnitude) - rebias, float_mantissa - mantissa);
}

float decode_magnitude(std::uint32_t fields, int mantissa, int bias) {
  const auto exponent = static_cast<int>(fields >> mantissa);
  const std::uint32_t fraction = fields & ((1U << mantissa) - 1);
  if (exponent == 0) return std::ldexp(static_cast<float>(fraction), 1 - bias - mantissa);
  return std::ldexp(static_cast<float>(fraction | 1U << mantissa), exponent - bias - mantissa);
}

}  // namespace

Half::Half(float value) {
  constexpr std::uint32_t infinity = 0x7C00;
  std::uint32_t fields = encode_magnitude(value, 10, 15);
  if (fields > infinity) fields = std::isnan(value) ? 0x7E00 : infinity;
  bits = static_cast<std::uint16_t>(fields | (std::signbit(value) ? 0x8000 : 0));
}

Half::operator float() const {
  const std::uint32_t fields = bits & 0x7FFFU;
  float magnitude = decode_magnitude(fields, 10, 15);
  if (fields >= 0x7C00) magnitude = fields == 0x7C00 ? std::numeric_limits<float>::infinity() : nan;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value)
    : bits(std::isnan(value)
               ? 0x7FC0
               : static_cast<std::uint16_t>(round_off(std::bit_cast<std::uint32_t>(value), 16))) {}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

Float8::Float8(float value) {
  const std::uint32_t fields = encode_magnitude(value, 3, 7);
  bits =
      static_cast<std::uint8_t>((fields < 0x7F ? fields : 0x7F) | (std::signbit(value) ? 0x80 : 0));
}

Float8::operator float() const {
  const std::uint32_t fields = bits & 0x7FU;
  const float magnitude = fields == 0x7F ? nan : decode_magnitude(fields, 3, 7);
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

}  // namespace weft
