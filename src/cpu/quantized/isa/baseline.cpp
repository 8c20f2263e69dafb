// The integer kernels for processors without AVX2 or a dot product, in the compiler's own vectors.

#include "cpu/quantized/kernel_templates.h"

namespace weft::cpu {
namespace {

struct Baseline {
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  using Ints [[gnu::vector_size(16)]] = std::int32_t;
  using Floats [[gnu::vector_size(16)]] = float;
  static constexpr int tile_panels = 1;

  static Floats load_halves(const void* from) {
    std::uint16_t bits[4];
    std::memcpy(bits, from, sizeof(bits));
    return halves(Words{bits[0], bits[1], bits[2], bits[3]});
  }
  static Words load_bytes(const void* from) {
    const auto* bytes = static_cast<const std::uint8_t*>(from);
    return Words{bytes[0], bytes[1], bytes[2], bytes[3]};
  }
  /// The f16 in the low half of each word.
  static Floats halves(Words words) {
    // Shifted to f32's bit positions, the value is too small by 2^112, from the exponent biases.
    const Words fields = (words & 0x7FFF) << 13;
    const auto finite = Words(Floats(fields) * 0x1p112F);
    const Words magnitude = (words & 0x7C00) == 0x7C00 ? fields | 0x7F800000 : finite;
    return Floats(magnitude | (words & 0x8000) << 16);
  }
  [[gnu::noinline]] static Words look_up(const std::uint8_t* table, Words indices) {
    using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
    auto bytes = Bytes(indices);
    for (int i = 0; i < 16; ++i) bytes[i] = table[bytes[i]];
    return Words(bytes);
  }
  static Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

  struct Shorts {
    static constexpr Arithmetic arithmetic = Arithmetic::shorts_to_i32;
    static constexpr int subtracted = 0;
    static constexpr int parts = 2;

    static Words part(Words codes, int part) { return (codes >> 8 * part) & 0x00FF00FF; }
    static Words add(Words sums, Words codes, Words x) {
      using Halves [[gnu::vector_size(16)]] = std::int16_t;
      const auto products = Words(Halves(codes) * Halves(x));  // At most 255 * 127.
      return sums + Words((Ints(products << 16) >> 16) + (Ints(products) >> 16));
    }
    static Ints total(Words sums) { return Ints(sums); }
  };

  template <int ZeroPoint>
  using Dot = Shorts;
};

}  // namespace

constinit const IntegerKernels baseline_kernels = integer_kernels_for<Baseline>();

}  // namespace weft::cpu
