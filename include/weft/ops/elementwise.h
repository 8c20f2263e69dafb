#pragma once

#include <cstdint>
#include <optional>

#include <weft/tensor.h>

#pragma GCC visibility push(default)

// Operands broadcast against each other, and must have one dtype and one device.

namespace weft {

// For floats and integers.

Tensor abs(const Tensor& x);
Tensor neg(const Tensor& x);
/// -1, 0 or 1. NaN gives 0, as in PyTorch.
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor add(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b);
Tensor mul(const Operand& a, const Operand& b);
/// A negative integer exponent gives the true power, truncated.
Tensor pow(const Operand& a, const Operand& b);
/// The quotient, rounded down. Dividing an integer by zero is an error.
Tensor floor_divide(const Operand& a, const Operand& b);
/// What `floor_divide` leaves. It has the sign of `b`.
Tensor remainder(const Operand& a, const Operand& b);
/// NaN if either is NaN.
Tensor maximum(const Operand& a, const Operand& b);
/// NaN if either is NaN.
Tensor minimum(const Operand& a, const Operand& b);
/// Limits `x` to the bounds that are given. If `low` is above `high`, all values become `high`.
Tensor clamp(const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high = {});

// For floats only. Convert integers first, with `to`.

Tensor div(const Operand& a, const Operand& b);
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
/// log(1 + x), accurate near 0.
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
/// The angle of the point (x, y).
Tensor atan2(const Operand& y, const Operand& x);
/// `start + weight * (end - start)`.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);

struct NanToNumOptions {
  double nan = 0;
  std::optional<double> posinf = {};  ///< By default, the dtype's largest finite value.
  std::optional<double> neginf = {};  ///< By default, the dtype's lowest finite value.
};

/// Replaces NaN and the infinities.
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});

// Tests, which give bool.

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);

// Logic. Tensors of any dtype count as true where they are not zero.

Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);

// For integers and bool.

Tensor bitwise_not(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);

/// `a` where the bool `condition` holds, and `b` elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// `value` where the bool `mask` holds, and `x` elsewhere.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Where |a - b| <= atol + rtol * |b|. An infinity is close only to itself.
Tensor isclose(const Tensor& a, const Tensor& b, const CloseOptions& options = {});
/// Whether `isclose` holds everywhere.
bool allclose(const Tensor& a, const Tensor& b, const CloseOptions& options = {});
/// Whether both have the same shape and the same values.
bool equal(const Tensor& a, const Tensor& b);

inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }

}  // namespace weft

#pragma GCC visibility pop
