// How the integer kernels read each format, for as many rows at once as a vector has lanes.
//
// `codes(step, i)` gives four codes in each lane, one in each byte: those of the elements from
// 32 * step + 4 * i on. Callers unroll their loops, so all shifts and positions are constants.
// src/ops/quantized/built_in_formats.cpp describes the formats element by element.

#pragma once

#include <cstdint>
#include <cstring>

#include "cpu/quantized/layout.h"

namespace weft::cpu::unpacking {

/// The blocks of some rows of a panel, and what the formats have in common.
template <class Isa, Encoding Kind>
class Blocks {
 public:
  using Words = typename Isa::Words;
  using Ints = typename Isa::Ints;
  using Floats = typename Isa::Floats;

  static constexpr BlockLayout layout = layout_of(Kind);
  // Defaults, which a format may hide with its own.
  static constexpr int group = 32;
  static constexpr int zero_point = 0;
  static constexpr bool has_offset = false;

  [[gnu::always_inline]] Blocks(const std::byte* blocks, std::int64_t first_row)
      : words_(blocks + 4 * first_row),
        spare_(blocks + 4 * panel_rows * word_count + spare_count * first_row) {}

  [[gnu::always_inline]] Words word(std::int64_t index) const {
    Words loaded;
    std::memcpy(&loaded, words_ + 4 * panel_rows * index, sizeof(loaded));
    return loaded;
  }

  [[gnu::always_inline]] Floats spare_half() const { return Isa::load_halves(spare_); }
  [[gnu::always_inline]] Words spare_byte() const { return Isa::load_bytes(spare_); }

  /// In each byte, moves the `count` bits from bit `from` on to bit `to`, and clears the others.
  [[gnu::always_inline]] static Words bits(Words bytes, int from, int count, int to = 0) {
    const Words moved = from >= to ? bytes >> (from - to) : bytes << (to - from);
    return moved & (((1U << count) - 1) << to) * 0x01010101U;
  }

  /// Of 16 bytes from the word `first` on, with 16 elements in the low halves and 16 in the high.
  [[gnu::always_inline]] Words nibbles(int first, int i) const {
    return bits(word(first + i % 4), i / 4 * 4, 4);
  }

  /// Bits 4i to 4i + 3 of `flags`, as bit 4 of the four bytes. The product holds four shifted
  /// copies of those bits, which do not overlap.
  [[gnu::always_inline]] static Words fifth_bits(Words flags, int i) {
    return ((flags >> 4 * i) & 15) * 0x02040810U & 0x10101010U;
  }

  [[gnu::always_inline]] static Floats to_floats(Words numbers) {
    return __builtin_convertvector(Ints(numbers), Floats);
  }
  [[gnu::always_inline]] static Floats byte_of(Words bytes, int index) {
    return to_floats((bytes >> 8 * index) & 255);
  }

 private:
  static constexpr int word_count = layout.words();
  static constexpr int spare_count = layout.spare_bytes();

  const std::byte* words_;
  const std::byte* spare_;
};

/// The values of IQ4's 16 codes, plus 128.
inline constexpr std::uint8_t iq4_levels[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                                129, 141, 153, 166, 181, 197, 217, 241};
/// Twice the values of FP4's 16 codes, plus 12.
inline constexpr std::uint8_t fp4_levels[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                                12, 11, 10, 9,  8,  6,  4,  0};

template <class Isa, Encoding Kind>
struct Format;

template <class Isa>
struct Format<Isa, Encoding::q8_0> : Blocks<Isa, Encoding::q8_0> {
  static constexpr int zero_point = 128;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const {
    return this->word(i) ^ 0x80808080U;
  }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return this->spare_half(); }
};

template <class Isa>
struct Format<Isa, Encoding::q4_0> : Blocks<Isa, Encoding::q4_0> {
  static constexpr int zero_point = 8;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const { return this->nibbles(0, i); }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return this->spare_half(); }
};

template <class Isa>
struct Format<Isa, Encoding::q4_1> : Blocks<Isa, Encoding::q4_1> {
  static constexpr bool has_offset = true;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const { return this->nibbles(1, i); }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return Isa::halves(this->word(0)); }
  [[gnu::always_inline]] auto offset(int /*group*/) const {
    return Isa::halves(this->word(0) >> 16);
  }
};

template <class Isa>
struct Format<Isa, Encoding::q5_0> : Blocks<Isa, Encoding::q5_0> {
  static constexpr int zero_point = 16;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const {
    return this->nibbles(1, i) | this->fifth_bits(this->word(0), i);
  }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return this->spare_half(); }
};

/// The file's codes have no zero point. Centring them keeps a group's sums within 16 bits.
template <class Isa>
struct Format<Isa, Encoding::q5_1> : Blocks<Isa, Encoding::q5_1> {
  static constexpr int zero_point = 16;
  static constexpr bool has_offset = true;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const {
    return this->nibbles(2, i) | this->fifth_bits(this->word(1), i);
  }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return Isa::halves(this->word(0)); }
  [[gnu::always_inline]] auto offset(int /*group*/) const {
    return Isa::halves(this->word(0) >> 16) + scale(0) * 16;
  }
};

template <class Isa>
struct Format<Isa, Encoding::q2_k> : Blocks<Isa, Encoding::q2_k> {
  static constexpr int group = 16;
  static constexpr bool has_offset = true;

  [[gnu::always_inline]] auto codes(int step, int i) const {
    return this->bits(this->word(4 + step / 4 * 8 + i), step % 4 * 2, 2);
  }
  [[gnu::always_inline]] auto scale(int g) const {
    return scale_unit * this->to_floats((this->word(g / 4) >> g % 4 * 8) & 15);
  }
  [[gnu::always_inline]] auto offset(int g) const {
    return offset_unit * this->to_floats((this->word(g / 4) >> (g % 4 * 8 + 4)) & 15);
  }

  typename Isa::Floats scale_unit = Isa::halves(this->word(20));
  typename Isa::Floats offset_unit = -Isa::halves(this->word(20) >> 16);
};

template <class Isa>
struct Format<Isa, Encoding::q3_k> : Blocks<Isa, Encoding::q3_k> {
  static constexpr int group = 16;
  static constexpr int zero_point = 4;

  [[gnu::always_inline]] auto codes(int step, int i) const {
    return this->bits(this->word(8 + step / 4 * 8 + i), step % 4 * 2, 2) |
           this->bits(this->word(i), step, 1, 2);
  }
  [[gnu::always_inline]] auto scale(int g) const {
    const auto four = this->bits(this->word(24 + g / 4 % 2), g / 8 * 4, 4) |
                      this->bits(this->word(26), g / 4 * 2, 2, 4);
    return scale_unit * (this->byte_of(four, g % 4) - 32);
  }

  typename Isa::Floats scale_unit = this->spare_half();
};

/// What Q4_K and Q5_K share: a scale and a minimum of 6 bits for each of 8 groups, in 12 bytes.
template <class Isa, Encoding Kind>
struct SixBitScales : Blocks<Isa, Kind> {
  using Blocks<Isa, Kind>::Blocks;
  static constexpr bool has_offset = true;

  [[gnu::always_inline]] auto six_bits(int is_minimum, int g) const {
    const auto own = this->word(1 + is_minimum);
    const auto four = g < 4
                          ? this->bits(own, 0, 6)
                          : this->bits(this->word(3), 4 * is_minimum, 4) | this->bits(own, 6, 2, 4);
    return this->byte_of(four, g % 4);
  }
  [[gnu::always_inline]] auto scale(int g) const { return scale_unit * six_bits(0, g); }
  [[gnu::always_inline]] auto offset(int g) const { return offset_unit * six_bits(1, g); }

  typename Isa::Floats scale_unit = Isa::halves(this->word(0));
  typename Isa::Floats offset_unit = -Isa::halves(this->word(0) >> 16);
};

template <class Isa>
struct Format<Isa, Encoding::q4_k> : SixBitScales<Isa, Encoding::q4_k> {
  [[gnu::always_inline]] auto codes(int step, int i) const {
    return this->bits(this->word(4 + step / 2 * 8 + i), step % 2 * 4, 4);
  }
};

/// It is centred as Q5_1 is.
template <class Isa>
struct Format<Isa, Encoding::q5_k> : SixBitScales<Isa, Encoding::q5_k> {
  static constexpr int zero_point = 16;

  [[gnu::always_inline]] auto codes(int step, int i) const {
    return this->bits(this->word(12 + step / 2 * 8 + i), step % 2 * 4, 4) |
           this->bits(this->word(4 + i), step, 1, 4);
  }
  [[gnu::always_inline]] auto offset(int g) const {
    return this->offset_unit * this->six_bits(1, g) + this->scale(g) * 16;
  }
};

template <class Isa>
struct Format<Isa, Encoding::q6_k> : Blocks<Isa, Encoding::q6_k> {
  static constexpr int group = 16;
  static constexpr int zero_point = 32;

  [[gnu::always_inline]] auto codes(int step, int i) const {
    const int half = step / 4;
    return this->bits(this->word(16 * half + step % 2 * 8 + i), step % 4 / 2 * 4, 4) |
           this->bits(this->word(32 + 8 * half + i), step % 4 * 2, 2, 4);
  }
  [[gnu::always_inline]] auto scale(int g) const {
    const auto signed_byte = typename Isa::Ints(this->word(48 + g / 4) << (24 - g % 4 * 8)) >> 24;
    return scale_unit * __builtin_convertvector(signed_byte, typename Isa::Floats);
  }

  typename Isa::Floats scale_unit = this->spare_half();
};

template <class Isa>
struct Format<Isa, Encoding::iq4_nl> : Blocks<Isa, Encoding::iq4_nl> {
  static constexpr int zero_point = 128;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const {
    return Isa::look_up(iq4_levels, this->nibbles(0, i));
  }
  [[gnu::always_inline]] auto scale(int /*group*/) const { return this->spare_half(); }
};

template <class Isa>
struct Format<Isa, Encoding::iq4_xs> : Blocks<Isa, Encoding::iq4_xs> {
  static constexpr int zero_point = 128;

  [[gnu::always_inline]] auto codes(int step, int i) const {
    return Isa::look_up(iq4_levels, this->nibbles(2 + 4 * step, i));
  }
  [[gnu::always_inline]] auto scale(int g) const {
    const auto six_bits = ((this->word(1) >> 4 * g) & 15) | ((this->word(0) >> (12 + 2 * g)) & 48);
    return scale_unit * (this->to_floats(six_bits) - 32);
  }

  typename Isa::Floats scale_unit = Isa::halves(this->word(0));
};

template <class Isa>
struct Format<Isa, Encoding::mxfp4> : Blocks<Isa, Encoding::mxfp4> {
  static constexpr int zero_point = 12;

  [[gnu::always_inline]] auto codes(int /*step*/, int i) const {
    return Isa::look_up(fp4_levels, this->nibbles(0, i));
  }
  /// 2^(exponent - 128), which is subnormal for the exponents 0 and 1.
  [[gnu::always_inline]] auto scale(int /*group*/) const {
    const auto exponent = this->spare_byte();
    return typename Isa::Floats(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
  }
};

}  // namespace weft::cpu::unpacking
