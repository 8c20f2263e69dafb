// The integer kernels on the dot product instructions of ARMv8.2.

#include <arm_neon.h>

#include "cpu/quantized/kernel_templates.h"

namespace weft::cpu {
namespace {

struct NeonDot {
  using Words = uint32x4_t;
  using Ints = int32x4_t;
  using Floats = float32x4_t;
  static constexpr int tile_panels = 1;

  [[gnu::always_inline]] static Floats load_halves(const void* from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(static_cast<const std::uint8_t*>(from))));
  }
  [[gnu::always_inline]] static Words load_bytes(const void* from) {
    const auto* bytes = static_cast<const std::uint8_t*>(from);
    return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
  }
  /// The f16 in the low half of each word.
  [[gnu::always_inline]] static Floats halves(Words words) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(words)));
  }
  [[gnu::always_inline]] static Words look_up(const std::uint8_t* table, Words indices) {
    return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(indices)));
  }
  [[gnu::always_inline]] static Floats multiply_add(Floats a, Floats b, Floats c) {
    return vfmaq_f32(c, a, b);
  }

  /// The instruction takes signed bytes, so codes of eight bits lose their zero point first.
  template <int Subtracted>
  struct SignedDot {
    static constexpr Arithmetic arithmetic = Arithmetic::bytes_to_i32;
    static constexpr int subtracted = Subtracted;
    static constexpr int parts = 1;

    [[gnu::always_inline]] static Words part(Words codes, int /*part*/) {
      return codes ^ Subtracted * 0x01010101U;
    }
    [[gnu::always_inline]] static Words add(Words sums, Words codes, Words x) {
      return vreinterpretq_u32_s32(
          vdotq_s32(total(sums), vreinterpretq_s8_u32(codes), vreinterpretq_s8_u32(x)));
    }
    [[gnu::always_inline]] static Ints total(Words sums) { return vreinterpretq_s32_u32(sums); }
  };

  template <int ZeroPoint>
  using Dot = SignedDot<ZeroPoint == 128 ? 128 : 0>;
};

}  // namespace

constinit const IntegerKernels neon_dot_kernels = integer_kernels_for<NeonDot>();

}  // namespace weft::cpu
