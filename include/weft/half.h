#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace weft {

// Narrow floats hold values and convert them, rounding to nearest even. Arithmetic is in float.

/// IEEE 754 binary16, the element of `DType::f16`.
struct Half {
  Half() = default;
  explicit Half(float value);
  operator float() const;

  std::uint16_t bits;
};

/// The upper half of a float, the element of `DType::bf16`.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;

  std::uint16_t bits;
};

/// e4m3, the element of `DType::f8`. It has no infinity: what rounds past 448 becomes NaN.
struct Float8 {
  Float8() = default;
  explicit Float8(float value);
  operator float() const;

  std::uint8_t bits;
};

}  // namespace weft

#pragma GCC visibility pop
