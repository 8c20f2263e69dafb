// What every SIMD kernel starts from. Like all -inl.h files, it is included once per target.

#if defined(WEFT_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_SIMD_INL_H
#undef WEFT_CPU_SIMD_INL_H
#else
#define WEFT_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "cpu/simd/bounds.h"
#include "cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The number of elements in a vector of the tag `D`.
template <class D>
inline constexpr std::int64_t lanes_of = hn::MaxLanes(D());

/// The number of `T`s in the target's widest vector.
template <class T>
inline constexpr std::int64_t native_lanes = lanes_of<hn::ScalableTag<T>>;

/// Loads `count` elements, fewer than a vector holds, and pads them with `fill`.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> load_partial(D d, const T* from, std::int64_t count, hn::TFromD<D> fill = 0) {
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2 || HWY_IS_ASAN
  T padded[lanes_of<D>];
  for (std::int64_t i = 0; i < lanes_of<D>; ++i) padded[i] = i < count ? from[i] : fill;
  return hn::LoadU(d, padded);
#else
  static_assert(sizeof(T) >= 4, "AVX2 has no masked loads of narrower elements");
  const auto valid = hn::FirstN(d, count);
  return hn::IfThenElse(valid, hn::MaskedLoad(valid, d, from), hn::Set(d, fill));
#endif
}

/// Stores the first `count` elements of `v`, fewer than it holds.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE void store_partial(hn::Vec<D> v, D d, T* to, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  T padded[lanes_of<D>];
  hn::StoreU(v, d, padded);
  for (std::int64_t i = 0; i < lanes_of<D>; ++i) {
    if (i < count) to[i] = padded[i];
  }
#else
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
#endif
}

template <class D>
HWY_INLINE hn::TFromD<D> sum_lanes(D d, hn::Vec<D> v) {
  return hn::GetLane(hn::SumOfLanes(d, v));
}

/// The larger of the two, or `x` if that is NaN. `bound` must not be NaN.
template <class V>
HWY_INLINE V at_least(V x, V bound) {
#if HWY_ARCH_X86
  return hn::Max(bound, x);  // x86 gives its second operand when they are unordered.
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

/// The smaller of the two, or `x` if that is NaN. `bound` must not be NaN.
template <class V>
HWY_INLINE V at_most(V x, V bound) {
#if HWY_ARCH_X86
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

template <class D>
HWY_INLINE hn::Vec<D> bounded(D d, hn::Vec<D> x, Bounds bounds) {
  return at_most(at_least(x, hn::Set(d, bounds.low)), hn::Set(d, bounds.high));
}

/// The larger of the two, or NaN if either is.
template <class V>
HWY_INLINE V larger(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
  } else {
    return hn::Max(a, b);
  }
}

/// The smaller of the two, or NaN if either is.
template <class V>
HWY_INLINE V smaller(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
  } else {
    return hn::Min(a, b);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
