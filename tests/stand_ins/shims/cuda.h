#pragma once

#include "cuda_and_hip.h"

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  return stand_in::shuffle_xor(lanes, value, distance);
}

inline void* __cvta_global_to_generic(unsigned long address) {
  return reinterpret_cast<void*>(address);
}

// An asm statement becomes a call of the function that has its instruction's name.
namespace stand_in::ptx {

inline float widen_f16(unsigned bits) {
  return bit_cast<_Float16>(static_cast<unsigned short>(bits));
}
inline float widen_bf16(unsigned bits) { return bit_cast<float>(bits << 16); }

inline void cvt_f32_f16(float& x, unsigned short bits) { x = widen_f16(bits); }
inline void cvt_rn_f16_f32(unsigned short& bits, float x) {
  bits = x != x ? 0x7FFF : bit_cast<unsigned short>(static_cast<_Float16>(x));
}

/// One element of a product, from the fragments as NVIDIA documents them for m16n8k16. A lane has
/// the steps 2 (lane % 4) and the next of the line lane / 4. Its four words of `a` are those, the
/// same 8 rows down, and both again 8 steps on. Its two of `b` are those, and 8 steps on.
inline float inner_product(const Offer* lanes, unsigned row, unsigned column,
                           float (*widen)(unsigned)) {
  float sum = 0;
  for (unsigned k = 0; k < 16; ++k) {
    const unsigned a = lanes[row % 8 * 4 + k % 8 / 2].words[row / 8 + k / 8 * 2];
    const unsigned b = lanes[column * 4 + k % 8 / 2].words[4 + k / 8];
    sum += widen(a >> k % 2 * 16) * widen(b >> k % 2 * 16);
  }
  return sum;
}

template <float (*Widen)(unsigned)>
void mma(float& s0, float& s1, float& s2, float& s3, unsigned a0, unsigned a1, unsigned a2,
         unsigned a3, unsigned b0, unsigned b1) {
  const Offer* lanes = now.exchange(0xFFFFFFFF, {{a0, a1, a2, a3, b0, b1}});
  const unsigned row = now.number % 32 / 4;
  const unsigned column = now.number % 4 * 2;
  s0 += inner_product(lanes, row, column, Widen);
  s1 += inner_product(lanes, row, column + 1, Widen);
  s2 += inner_product(lanes, row + 8, column, Widen);
  s3 += inner_product(lanes, row + 8, column + 1, Widen);
}

template <class... Operands>
void mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(Operands&... operands) {
  mma<widen_f16>(operands...);
}
template <class... Operands>
void mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(Operands&... operands) {
  mma<widen_bf16>(operands...);
}

}  // namespace stand_in::ptx
