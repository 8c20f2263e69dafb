#pragma once

#include <weft/scalar.h>
#include <weft/spec.h>

// What the library knows and checks about dtypes.

namespace weft {

/// The type that arithmetic on `dtype` is done in: i32, i64, f32 or f64.
constexpr DType compute_dtype(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::f64 ? DType::f64 : DType::f32;
  return dtype == DType::i64 || dtype == DType::u32 ? DType::i64 : DType::i32;
}

/// The largest finite value of a floating-point dtype.
double largest_finite(DType dtype);

/// The dtype that a tensor of this number has by default: bool, i64 or f32.
DType default_dtype(Scalar value);

/// The default dtype for `value` together with numbers whose default is `so_far`: f32 if there is
/// a float, and otherwise i64 if there is an integer.
DType widened_for(DType so_far, Scalar value);

/// Whether `value` can be an element of `dtype`. Floats round, integers must be exact, and bool
/// takes any integer.
bool fits(Scalar value, DType dtype);
void require_fits(Scalar value, DType dtype);

/// Writes `value` as one element of `dtype`, after `require_fits`.
void store_scalar(Scalar value, DType dtype, void* element);

/// Fails for an absent tensor. `what` is the argument's name.
void require_defined(const Spec& spec, const char* what);
/// Fails for f8, which is for storage only, and for an absent tensor.
void require_computable(const Spec& spec);
/// Fails unless the dtype is f16, bf16, f32 or f64.
void require_floating(const Spec& spec);
/// Fails unless the dtype is i32, u32 or i64.
void require_index(const Spec& spec);
/// Fails if both are present and their dtypes differ.
void require_same_dtype(const Spec& a, const Spec& b);

}  // namespace weft
