// Loads and stores of 16-bit floats as f32 vectors. Stores round to nearest even, and infinities
// and NaN survive both ways, which Highway 1.0.3 does not promise on all targets.

#if defined(WEFT_CPU_HALF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_HALF_INL_H
#undef WEFT_CPU_HALF_INL_H
#else
#define WEFT_CPU_HALF_INL_H
#endif

#include <weft/half.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {

inline constexpr bool has_f16_instructions = HWY_TARGET != HWY_SSSE3 && HWY_TARGET != HWY_SSE4;

template <class D>
HWY_INLINE hn::Vec<D> load_wide(D d, const hn::TFromD<D>* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE hn::Vec<D> load_wide(D d, const BFloat16* from) {
  const hn::Rebind<std::uint16_t, D> narrow;
  const hn::RebindToUnsigned<D> du;
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, hn::LoadU(narrow, &from->bits))));
}

template <class D>
HWY_INLINE hn::Vec<D> load_wide(D d, const Half* from) {
  const auto packed = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits);
  if constexpr (has_f16_instructions) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), packed));
  } else {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::PromoteTo(du, packed);
    // Shifted to f32's bit positions, the value is too small by 2^112, from the exponent biases.
    const auto fields = hn::BitCast(d, hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7FFF))));
    const auto finite = hn::Mul(fields, hn::Set(d, 0x1p112F));
    const auto special = hn::Or(fields, hn::Inf(d));
    const auto magnitude = hn::IfThenElse(hn::Lt(finite, hn::Set(d, 0x1p16F)), finite, special);
    return hn::CopySignToAbs(magnitude, hn::BitCast(d, hn::ShiftLeft<16>(bits)));
  }
}

/// Drops the low `Count` bits of each lane, rounding to nearest even.
template <int Count, class D>
HWY_INLINE hn::Vec<D> round_off(D du, hn::Vec<D> bits) {
  const auto odd = hn::And(hn::ShiftRight<Count>(bits), hn::Set(du, 1));
  return hn::ShiftRight<Count>(hn::Add(hn::Add(bits, odd), hn::Set(du, (1U << (Count - 1)) - 1)));
}

template <class D>
HWY_INLINE void store_low_halves(hn::Vec<D> bits, D /*du*/, std::uint16_t* to) {
  const hn::Rebind<std::uint16_t, D> narrow;
  hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<D>(), bits)), narrow, to);
}

template <class D>
HWY_INLINE void store_narrow(hn::Vec<D> v, D /*d*/, BFloat16* to) {
  const hn::RebindToUnsigned<D> du;
  const auto rounded = round_off<16>(du, hn::BitCast(du, v));
  const auto is_number = hn::RebindMask(du, hn::Eq(v, v));
  store_low_halves(hn::IfThenElse(is_number, rounded, hn::Set(du, 0x7FC0)), du, &to->bits);
}

template <class D>
HWY_INLINE void store_narrow(hn::Vec<D> v, D d, Half* to) {
  if constexpr (has_f16_instructions) {
    const hn::Rebind<std::uint16_t, D> narrow;
    const auto packed = hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v);
    hn::StoreU(hn::BitCast(narrow, packed), narrow, &to->bits);
  } else {
    const hn::RebindToUnsigned<D> du;
    const auto magnitude = at_most(hn::Abs(v), hn::Set(d, 0x1p16F));
    const auto normal =
        round_off<13>(du, hn::Sub(hn::BitCast(du, magnitude), hn::Set(du, 112U << 23)));
    // Adding 1/2 rounds to a multiple of 2^-24, which is the spacing of f16's subnormals.
    const auto half = hn::Set(d, 0.5F);
    const auto subnormal = hn::BitCast(du, hn::Xor(hn::Add(magnitude, half), half));
    const auto is_subnormal = hn::RebindMask(du, hn::Lt(magnitude, hn::Set(d, 0x1p-14F)));
    const auto fields =
        hn::IfThenElse(hn::RebindMask(du, hn::Eq(v, v)),
                       hn::IfThenElse(is_subnormal, subnormal, normal), hn::Set(du, 0x7E00));
    const auto sign = hn::ShiftLeft<15>(hn::ShiftRight<31>(hn::BitCast(du, v)));
    store_low_halves(hn::Or(fields, sign), du, &to->bits);
  }
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
