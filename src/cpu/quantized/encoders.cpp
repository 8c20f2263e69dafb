// How each of GGUF's formats stores the scales and levels that encoders_search.h finds.

#include "cpu/quantized/encoders.h"

#include <utility>

#include <weft/half.h>

#include "cpu/quantized/encoders_search.h"

namespace weft::cpu::encoders {
namespace {

constexpr float largest_half = 65504;

template <std::size_t Size>
using Codes = std::array<std::uint8_t, Size>;

/// Writes the fields of a block in turn.
class BlockWriter {
 public:
  explicit BlockWriter(std::uint8_t* block) : next_(block) {}

  BlockWriter& byte(int value) {
    *next_++ = static_cast<std::uint8_t>(value);
    return *this;
  }
  BlockWriter& half(Half value) { return byte(value.bits & 0xFF).byte(value.bits >> 8); }

  /// Packs `Width` bits of each code, from bit `First` up. The codes that share a byte are `Stride`
  /// apart, with the earliest in the lowest bits.
  template <int First, int Width, int Stride, std::size_t Size>
  BlockWriter& bits(const Codes<Size>& codes) {
    constexpr int per_byte = 8 / Width;
    for (int start = 0; start < static_cast<int>(Size); start += per_byte * Stride) {
      for (int i = start; i < start + Stride; ++i) {
        int packed = 0;
        for (int j = 0; j < per_byte; ++j) {
          packed |= (codes[i + j * Stride] >> First & ((1 << Width) - 1)) << (j * Width);
        }
        byte(packed);
      }
    }
    return *this;
  }

  /// Codes that count from `lowest`, as signed bytes.
  template <std::size_t Size>
  BlockWriter& signed_bytes(const Codes<Size>& codes, int lowest) {
    for (const int code : codes) byte(code + lowest);
    return *this;
  }

 private:
  std::uint8_t* next_;
};

/// The f16 numbers that are multiples of the step at `value`, up to the next power of two.
Multiples halves_near(float value) {
  const int exponent = std::ilogb(std::clamp(std::fabs(value), 0x1p-14F, largest_half));
  const float step = std::ldexp(1.0F, exponent - 10);
  const float most = std::min(2048.0F, largest_half / step);
  return {step, -most, most};
}

/// 32 elements with a scale, and perhaps an offset, in f16.
template <class Grid, Offset Kind>
struct SmallBlock {
  explicit SmallBlock(const float* values) {
    const Group<Grid, Kind, 32> group(values);
    const Fit ideal = group.fit();
    const Multiples scales = halves_near(ideal.scale);
    const Multiples offsets = Kind == Offset::none ? Multiples() : halves_near(ideal.offset);
    const Fit chosen = group.multipliers(ideal, scales, offsets);
    const Fit searched = {chosen.scale * scales.unit, chosen.offset * offsets.unit};
    // Where many fits are exact, as for a constant, the search may pick one that f16 cannot hold.
    const Fit full = group.full_range();
    const Fit plain = {Half(full.scale), Half(full.offset)};
    const Lanes errors =
        group.error(Lanes{searched.scale, plain.scale}, Lanes{searched.offset, plain.offset});
    const Fit stored = errors[1] < errors[0] ? plain : searched;
    group.write_codes(stored, codes.data());
    scale = Half(stored.scale);
    if (Kind != Offset::none) offset = Half(stored.offset);
  }

  Half scale = {};
  Half offset = {};
  Codes<32> codes;
};

/// Rounds a unit to f16. Among subnormal numbers it rounds away from zero, since a unit that came
/// out much too small would leave the largest group out of its multipliers' reach.
Half unit_as_half(float unit) {
  unit = std::clamp(unit, -largest_half, largest_half);
  Half rounded(unit);
  if (std::fabs(rounded) < 0.999F * std::fabs(unit)) ++rounded.bits;
  return rounded;
}

/// 256 elements in groups. A group's scale is a whole number from `Lowest` to `Highest` times the
/// block's f16 unit. Its offset, if it has one, is minus such a number times a second unit.
template <class Grid, Offset Kind, int GroupSize, int Lowest, int Highest>
struct SuperBlock {
  static constexpr int group_count = 256 / GroupSize;

  explicit SuperBlock(const float* values) {
    const auto groups = [&]<int... I>(std::integer_sequence<int, I...>) {
      return std::array{Group<Grid, Kind, GroupSize>(values + I * GroupSize)...};
    }(std::make_integer_sequence<int, group_count>());
    std::array<Fit, group_count> ideals;
    Fit extreme;
    for (int i = 0; i < group_count; ++i) {
      ideals[i] = groups[i].fit();
      if (std::fabs(ideals[i].scale) > std::fabs(extreme.scale)) extreme.scale = ideals[i].scale;
      extreme.offset = std::min(extreme.offset, ideals[i].offset);
    }
    scale_unit = unit_as_half(extreme.scale / (Lowest < 0 ? Lowest : Highest));
    offset_unit = unit_as_half(std::fabs(extreme.offset) / Highest);

    const Multiples stored_scales = {scale_unit, Lowest, Highest};
    const Multiples stored_offsets = {-offset_unit, 0, Highest};
    for (int i = 0; i < group_count; ++i) {
      const Fit chosen = groups[i].multipliers(ideals[i], stored_scales, stored_offsets);
      scales[i] = static_cast<std::uint8_t>(chosen.scale - Lowest);
      offsets[i] = static_cast<std::uint8_t>(chosen.offset);
      groups[i].write_codes(
          {chosen.scale * stored_scales.unit, chosen.offset * stored_offsets.unit},
          &codes[i * GroupSize]);
    }
  }

  Half scale_unit;
  Half offset_unit;
  Codes<group_count> scales;  ///< Counted from `Lowest`.
  Codes<group_count> offsets;
  Codes<256> codes;
};

// -128 is left out, since llama.cpp's integer kernels may negate these bytes.
void encode_q8_0(const float* values, std::uint8_t* out) {
  const SmallBlock<Integers<-127, 127>, Offset::none> block(values);
  BlockWriter(out).half(block.scale).signed_bytes(block.codes, -127);
}

template <class Grid, Offset Kind>
void encode_small_block(const float* values, std::uint8_t* out) {
  const SmallBlock<Grid, Kind> block(values);
  BlockWriter writer(out);
  writer.half(block.scale);
  if (Kind != Offset::none) writer.half(block.offset);
  if (Grid::level_count == 32) writer.bits<4, 1, 1>(block.codes);
  writer.bits<0, 4, 16>(block.codes);
}

void encode_q2_k(const float* values, std::uint8_t* out) {
  const SuperBlock<Integers<0, 3>, Offset::not_positive, 16, 0, 15> block(values);
  BlockWriter writer(out);
  for (int i = 0; i < 16; ++i) writer.byte(block.scales[i] | block.offsets[i] << 4);
  writer.bits<0, 2, 32>(block.codes).half(block.scale_unit).half(block.offset_unit);
}

void encode_q3_k(const float* values, std::uint8_t* out) {
  const SuperBlock<Integers<-4, 3>, Offset::none, 16, -32, 31> block(values);
  BlockWriter writer(out);
  writer.bits<2, 1, 32>(block.codes).bits<0, 2, 32>(block.codes);
  writer.bits<0, 4, 8>(block.scales).bits<4, 2, 4>(block.scales).half(block.scale_unit);
}

template <int Bits>
void encode_q4_k_or_q5_k(const float* values, std::uint8_t* out) {
  const SuperBlock<Integers<0, (1 << Bits) - 1>, Offset::not_positive, 32, 0, 63> block(values);
  BlockWriter writer(out);
  writer.half(block.scale_unit).half(block.offset_unit);
  // The first four groups' 6-bit numbers share their bytes with the top bits of the last four.
  for (const Codes<8>& numbers : {block.scales, block.offsets}) {
    for (int i = 0; i < 4; ++i) writer.byte(numbers[i] | (numbers[i + 4] >> 4) << 6);
  }
  for (int i = 4; i < 8; ++i) writer.byte((block.scales[i] & 15) | (block.offsets[i] & 15) << 4);
  if (Bits == 5) writer.bits<4, 1, 32>(block.codes);
  writer.bits<0, 4, 32>(block.codes);
}

void encode_q6_k(const float* values, std::uint8_t* out) {
  const SuperBlock<Integers<-32, 31>, Offset::none, 16, -128, 127> block(values);
  BlockWriter writer(out);
  writer.bits<0, 4, 64>(block.codes).bits<4, 2, 32>(block.codes);
  writer.signed_bytes(block.scales, -128).half(block.scale_unit);
}

constexpr std::array<float, 16> iq4_levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

void encode_iq4_xs(const float* values, std::uint8_t* out) {
  const SuperBlock<Table<iq4_levels>, Offset::none, 32, -32, 31> block(values);
  BlockWriter writer(out);
  writer.half(block.scale_unit).bits<4, 2, 1>(block.scales).bits<0, 4, 1>(block.scales);
  writer.bits<0, 4, 16>(block.codes);
}

constexpr std::array<float, 15> e2m1_levels = {-6,  -4, -3,  -2, -1.5, -1, -0.5, 0,
                                               0.5, 1,  1.5, 2,  3,    4,  6};

/// The scale is any power of two that a float has. So the block is first brought to magnitudes
/// below 2, whose squares are in range.
void encode_mxfp4(const float* values, std::uint8_t* out) {
  constexpr int exponent_bias = 127;
  constexpr int zero_index = 7;
  float largest = 0x1p-124F;
  for (int i = 0; i < 32; ++i) largest = std::max(largest, std::fabs(values[i]));
  const int exponent = std::ilogb(largest);
  const float factor = std::ldexp(1.0F, -exponent);
  std::array<float, 32> normalized;
  for (int i = 0; i < 32; ++i) normalized[i] = values[i] * factor;

  const Group<Table<e2m1_levels>, Offset::none, 32> group(normalized.data());
  const Lanes scales = {0.125F, 0.25F, 0.5F, 1};
  const Fit chosen = Fits{scales, Lanes{}, group.error(scales, Lanes{})}.best();
  Codes<32> codes;
  group.write_codes(chosen, codes.data());
  // A code is a sign bit and a magnitude.
  for (std::uint8_t& code : codes) {
    code = static_cast<std::uint8_t>(code < zero_index ? 8 + zero_index - code : code - zero_index);
  }
  BlockWriter(out).byte(exponent + std::ilogb(chosen.scale) + exponent_bias).bits<0, 4, 16>(codes);
}

BlockEncoder encoder_of(Encoding encoding) {
  switch (encoding) {
    case Encoding::q8_0:
      return {encode_q8_0, 127 * largest_half};
    case Encoding::q4_0:
      return {encode_small_block<Integers<-8, 7>, Offset::none>, 8 * largest_half};
    case Encoding::q4_1:
      return {encode_small_block<Integers<0, 15>, Offset::any>, largest_half};
    case Encoding::q5_0:
      return {encode_small_block<Integers<-16, 15>, Offset::none>, 16 * largest_half};
    case Encoding::q5_1:
      return {encode_small_block<Integers<0, 31>, Offset::any>, largest_half};
    case Encoding::q2_k:
      return {encode_q2_k, 15 * largest_half};
    case Encoding::q3_k:
      return {encode_q3_k, 4 * 32 * largest_half};
    case Encoding::q4_k:
      return {encode_q4_k_or_q5_k<4>, 63 * largest_half};
    case Encoding::q5_k:
      return {encode_q4_k_or_q5_k<5>, 63 * largest_half};
    case Encoding::q6_k:
      return {encode_q6_k, 32 * 128 * largest_half};
    case Encoding::iq4_nl:
      return {encode_small_block<Table<iq4_levels>, Offset::none>, 127 * largest_half};
    case Encoding::iq4_xs:
      return {encode_iq4_xs, 127 * 32 * largest_half};
    case Encoding::mxfp4:
      break;
  }
  return {encode_mxfp4, 0x1.8p127F};
}

}  // namespace
}  // namespace weft::cpu::encoders

weft::cpu::BlockEncoder weft::cpu::block_encoder(Encoding encoding) {
  return encoders::encoder_of(encoding);
}
