// Rounds activations to 8 bits for the integer kernels. kernels.h describes the result.

#include <algorithm>
#include <bit>
#include <limits>

#include "cpu/quantized/kernels.h"

#ifndef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quantized/activations.cpp"
#endif
#include <hwy/foreach_target.h>

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

using StepFloats = hn::CappedTag<float, 8>;
using StepInts = hn::RebindToSigned<StepFloats>;

/// What brings the largest of 32 activations to 127. If one is not finite it is NaN, and so are all
/// results of that token.
HWY_INLINE float scale_of_step(const float* x) {
  const StepInts di;
  auto top = hn::Zero(di);
  for (int i = 0; i < step_columns; i += lanes_of<StepInts>) {
    // As integers, magnitudes keep their order, and NaN lies above them all.
    const auto bits = hn::BitCast(di, hn::LoadU(StepFloats(), x + i));
    top = hn::Max(top, hn::And(bits, hn::Set(di, 0x7FFFFFFF)));
  }
  const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(di, top)));
  using Limits = std::numeric_limits<float>;
  if (!(largest <= Limits::max())) return Limits::quiet_NaN();
  return largest == 0 ? 0 : std::max(largest / 127, Limits::min());
}

template <int Parts, int Group>
void round_row(const ActivationFormat& format, const float* x, std::int64_t steps, std::byte* to,
               std::int64_t stride) {
  const StepFloats d;
  const StepInts di;
  const hn::Rebind<std::int8_t, StepFloats> bytes;
  const auto step_at = [=](std::int64_t step) {
    return reinterpret_cast<ActivationStep<Parts>*>(to + step * stride);
  };
  // Separate passes keep each loop's chain of dependent instructions short.
  for (std::int64_t s = 0; s < steps; ++s) step_at(s)->scale = scale_of_step(x + s * step_columns);

  // One sum across the lanes gives two: that of each word's first pair, and that of its second.
  constexpr std::int32_t pair_places[8] = {1, 1, 1 << 16, 1 << 16, 1, 1, 1 << 16, 1 << 16};
  const auto places = hn::LoadU(di, pair_places);
  const bool has_two_sums = format.arithmetic == Arithmetic::bytes_to_i16;
  const int zero_point = format.zero_point;
  for (std::int64_t s = 0; s < steps; ++s, x += step_columns) {
    ActivationStep<Parts>& step = *step_at(s);
    const float scale = step.scale;
    const auto factor = hn::Set(d, scale > 0 ? 1 / scale : 0);
    for (int group = 0; group < step_columns / Group; ++group) {
      auto sums = hn::Zero(di);
      for (int i = group * Group; i < (group + 1) * Group; i += lanes_of<StepFloats>) {
        const auto rounded = hn::NearestInt(hn::Mul(hn::LoadU(d, x + i), factor));
        hn::StoreU(hn::DemoteTo(bytes, rounded), bytes,
                   reinterpret_cast<std::int8_t*>(step.words) + i);
        sums = hn::Add(sums, rounded);
      }
      const std::int64_t both = sum_lanes(di, hn::Mul(sums, places));
      const std::int64_t first = static_cast<std::int16_t>(both);
      const std::int64_t second = (both - first) >> 16;
      step.sums[group] = scale * static_cast<float>(first + second);
      step.starts[group] = static_cast<std::uint32_t>(
          has_two_sums ? (-zero_point * first & 0xFFFF) | -zero_point * second << 16
                       : -zero_point * (first + second));
    }
  }

  if constexpr (Parts == 2) {
    const hn::Repartition<std::int16_t, StepFloats> shorts;
    for (std::int64_t s = 0; s < steps; ++s) {
      auto* even = reinterpret_cast<std::int16_t*>(step_at(s)->words[0]);
      auto* odd = reinterpret_cast<std::int16_t*>(step_at(s)->words[1]);
      for (int i = 0; i < step_columns / 2; i += lanes_of<decltype(shorts)>) {
        const auto pairs = hn::LoadU(shorts, even + i);
        hn::StoreU(hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), shorts, even + i);
        hn::StoreU(hn::ShiftRight<8>(pairs), shorts, odd + i);
      }
    }
  }
}

}  // namespace

auto row_rounder(const ActivationFormat& format) {
  if (format.arithmetic == Arithmetic::shorts_to_i32) {
    return format.group == 16 ? round_row<2, 16> : round_row<2, 32>;
  }
  return format.group == 16 ? round_row<1, 16> : round_row<1, 32>;
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {

void round_activations(const ActivationFormat& format, const float* x, std::int64_t steps,
                       std::byte* to, std::int64_t stride) {
  WEFT_DISPATCH(row_rounder)(format)(format, x, steps, to, stride);
}

}  // namespace weft::cpu
#endif
