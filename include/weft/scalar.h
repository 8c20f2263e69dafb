#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>

#include <weft/dtype.h>

#pragma GCC visibility push(default)

namespace weft {

/// A plain number as an argument. Integers stay exact.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : bits_(static_cast<std::int64_t>(value)),
        dtype_(std::same_as<T, bool> ? DType::boolean : DType::i64) {
    if (std::unsigned_integral<T> && bits_ < 0) *this = Scalar(static_cast<double>(value));
  }
  template <std::floating_point T>
  constexpr Scalar(T value)
      : bits_(std::bit_cast<std::int64_t>(static_cast<double>(value))), dtype_(DType::f64) {}

  /// How the number was given: `boolean`, `i64` or `f64`.
  constexpr DType dtype() const { return dtype_; }

  constexpr double to_double() const {
    return dtype_ == DType::f64 ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
  }
  /// The number as an integer. A fraction, or a value past 64 bits, is an error.
  std::int64_t to_integer() const;

  /// True for the same kind of number with the same bits, so NaN equals itself.
  constexpr bool operator==(const Scalar&) const = default;

 private:
  std::int64_t bits_ = 0;
  DType dtype_ = DType::i64;
};

std::string to_string(Scalar value);

}  // namespace weft

#pragma GCC visibility pop
