#pragma once

#include <cmath>
#include <cstdint>

#include "core/fail.h"

// Checks of the numbers that configure modules and optimizers. Each returns its value, so that it
// can stand in a list of member initializers, and each refuses NaN.

namespace weft::nn {

inline std::int64_t at_least(std::int64_t least, std::int64_t value, const char* what) {
  if (value < least)
    fail(ErrorKind::argument, "{} must be at least {}, got {}", what, least, value);
  return value;
}

inline double finite_number(double value, const char* what) {
  if (!std::isfinite(value)) fail(ErrorKind::argument, "{} must be finite, got {}", what, value);
  return value;
}

inline double not_negative(double value, const char* what) {
  if (finite_number(value, what) < 0) {
    fail(ErrorKind::argument, "{} must not be negative, got {}", what, value);
  }
  return value;
}

inline double fraction(double value, const char* what) {
  if (finite_number(value, what) < 0 || value > 1) {
    fail(ErrorKind::argument, "{} must be from 0 to 1, got {}", what, value);
  }
  return value;
}

/// The weight of the past in a running mean, which at 1 would never move.
inline double decay_rate(double value, const char* what) {
  if (fraction(value, what) == 1) fail(ErrorKind::argument, "{} must be below 1", what);
  return value;
}

}  // namespace weft::nn
