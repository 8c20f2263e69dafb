// GGUF's formats. Each function's comment lists the parts of a block in their order in memory. An
// element's stored integer is its code.

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>

#include "core/fail.h"
#include "core/fork.h"
#include "ops/quantized/format.h"

namespace weft {
namespace gguf_decoders {
namespace {

using tile::Value;

Value real(const Value& integer) { return cast(integer, DType::f32); }

/// Integers of `bits` bits, which are packed from the byte `start` on. The first `width` of them
/// are the lowest bits of `width` consecutive bytes, and the next `width` the bits above those.
/// Once these bytes are full, the next `width` bytes follow.
struct BitFields {
  Value at(const BlockBytes& block, const Value& i) const {
    const int group = 8 / bits * width;
    const Value byte = block.u8(start + i / group * width + i % width);
    return (byte >> (i % group / width * bits)) & ((1 << bits) - 1);
  }

  int start;
  int bits;
  int width;
};

/// An f16 scale, and 32 signed bytes.
Value q8_0(const BlockBytes& block, const Value& i) { return block.f16(0) * real(block.i8(2 + i)); }

/// An f16 scale, and 32 codes of 4 bits.
Value q4_0(const BlockBytes& block, const Value& i) {
  return block.f16(0) * real(BitFields{2, 4, 16}.at(block, i) - 8);
}

/// An f16 scale, an f16 minimum, and 32 codes of 4 bits.
Value q4_1(const BlockBytes& block, const Value& i) {
  return block.f16(0) * real(BitFields{4, 4, 16}.at(block, i)) + block.f16(2);
}

/// The top bits of 32 codes, in their order, and then their low 4 bits.
Value five_bits(const BlockBytes& block, int start, const Value& i) {
  const Value top = (block.u16(start + i / 16 * 2) >> (i % 16)) & 1;
  return BitFields{start + 4, 4, 16}.at(block, i) | (top << 4);
}

/// An f16 scale, and 32 codes of 5 bits.
Value q5_0(const BlockBytes& block, const Value& i) {
  return block.f16(0) * real(five_bits(block, 2, i) - 16);
}

/// An f16 scale, an f16 minimum, and 32 codes of 5 bits.
Value q5_1(const BlockBytes& block, const Value& i) {
  return block.f16(0) * real(five_bits(block, 4, i)) + block.f16(2);
}

// The K formats have 256 elements, in groups of 16 or 32. A group's scale, and the offset that is
// subtracted from its elements, are small integers times an f16 of the whole block.

/// A byte with a scale and an offset for each of 16 groups, 256 codes of 2 bits, and the two f16.
Value q2_k(const BlockBytes& block, const Value& i) {
  const Value group = block.u8(i / 16);
  const Value code = BitFields{16, 2, 32}.at(block, i);
  return block.f16(80) * real(group & 15) * real(code) - block.f16(82) * real(group >> 4);
}

/// The codes' top bits, their low 2 bits, the low 4 bits of 16 scales, their top 2, and the f16.
Value q3_k(const BlockBytes& block, const Value& i) {
  const Value code = BitFields{32, 2, 32}.at(block, i) | (BitFields{0, 1, 32}.at(block, i) << 2);
  const Value scale =
      BitFields{96, 4, 8}.at(block, i / 16) | (BitFields{104, 2, 4}.at(block, i / 16) << 4);
  return block.f16(108) * real(scale - 32) * real(code - 4);
}

/// The first 16 bytes of Q4_K and Q5_K: the two f16, and a scale and an offset of 6 bits for each
/// of 8 groups. Four bytes hold the first four scales, and four the first four offsets. Their spare
/// bits are the top 2 bits of the other groups' numbers, whose low 4 bits are in the last 4 bytes.
Value scale_in_groups_of_32(const BlockBytes& block, const Value& i, const Value& code) {
  const Value group = i / 32;
  const Value shared = block.u8(12 + group % 4);
  const auto six_bits = [&](int start, const Value& low) {
    const Value byte = block.u8(start + group % 4);
    return real(where(group < 4, byte & 63, low | ((byte >> 6) << 4)));
  };
  return block.f16(0) * six_bits(4, shared & 15) * real(code) -
         block.f16(2) * six_bits(8, shared >> 4);
}

/// The scales, and 256 codes of 4 bits.
Value q4_k(const BlockBytes& block, const Value& i) {
  return scale_in_groups_of_32(block, i, BitFields{16, 4, 32}.at(block, i));
}

/// The scales, the codes' top bits, and their low 4 bits.
Value q5_k(const BlockBytes& block, const Value& i) {
  const Value code = BitFields{48, 4, 32}.at(block, i) | (BitFields{16, 1, 32}.at(block, i) << 4);
  return scale_in_groups_of_32(block, i, code);
}

/// The codes' low 4 bits, their top 2 bits, 16 scales as signed bytes, and the f16.
Value q6_k(const BlockBytes& block, const Value& i) {
  const Value code = BitFields{0, 4, 64}.at(block, i) | (BitFields{128, 2, 32}.at(block, i) << 4);
  return block.f16(208) * real(block.i8(192 + i / 16)) * real(code - 32);
}

/// What the 16 codes of the IQ4 formats stand for. Each four levels make one i32.
Value nonlinear_level(const Value& code) {
  constexpr std::array<std::int8_t, 16> levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};
  const auto words = std::bit_cast<std::array<std::int32_t, 4>>(levels);
  const Value is_even = (code & 4) == 0;
  const Value word = where(code < 8, where(is_even, cast(Value(words[0]), DType::i32), words[1]),
                           where(is_even, cast(Value(words[2]), DType::i32), words[3]));
  // A shift's count is taken modulo 32.
  return real((word << (24 - (code << 3))) >> 24);
}

/// An f16 scale, and 32 codes of 4 bits.
Value iq4_nl(const BlockBytes& block, const Value& i) {
  return block.f16(0) * nonlinear_level(BitFields{2, 4, 16}.at(block, i));
}

/// An f16, the top 2 bits of 8 groups' scales, their low 4 bits, and 256 codes of 4 bits.
Value iq4_xs(const BlockBytes& block, const Value& i) {
  const Value scale =
      BitFields{4, 4, 1}.at(block, i / 32) | (BitFields{2, 2, 1}.at(block, i / 32) << 4);
  return block.f16(0) * real(scale - 32) * nonlinear_level(BitFields{8, 4, 16}.at(block, i));
}

/// An exponent with the bias 127, and 32 floats of 4 bits (E2M1).
Value mxfp4(const BlockBytes& block, const Value& i) {
  // Twice the magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6, as hexadecimal digits from the right.
  constexpr auto doubled = std::bit_cast<std::int32_t>(0xC8643210U);
  const Value code = BitFields{1, 4, 16}.at(block, i);
  const Value magnitude = (doubled >> ((code & 7) << 2)) & 15;
  // The least scales are subnormal, and a GPU might flush them to zero. So a scale is applied
  // as two factors.
  const auto power_of_two = [](const Value& n) { return bit_cast((n + 127) << 23, DType::f32); };
  const Value exponent = block.u8(0) - 128;
  return real(where(code < 8, magnitude, -magnitude)) * power_of_two(exponent >> 1) *
         power_of_two(exponent - (exponent >> 1));
}

BlockFormat::Decoder decoder_of(cpu::Encoding encoding) {
  // clang-format off
  switch (encoding) {
    case cpu::Encoding::q8_0: return q8_0;
    case cpu::Encoding::q4_0: return q4_0;
    case cpu::Encoding::q4_1: return q4_1;
    case cpu::Encoding::q5_0: return q5_0;
    case cpu::Encoding::q5_1: return q5_1;
    case cpu::Encoding::q2_k: return q2_k;
    case cpu::Encoding::q3_k: return q3_k;
    case cpu::Encoding::q4_k: return q4_k;
    case cpu::Encoding::q5_k: return q5_k;
    case cpu::Encoding::q6_k: return q6_k;
    case cpu::Encoding::iq4_nl: return iq4_nl;
    case cpu::Encoding::iq4_xs: return iq4_xs;
    case cpu::Encoding::mxfp4: return mxfp4;
  }
  // clang-format on
  return {};
}

}  // namespace
}  // namespace gguf_decoders

namespace {

constexpr std::array float_formats = {DType::f32, DType::f16, DType::bf16};

/// A built-in format, which is made when it is first asked for.
class LazyFormat {
 public:
  template <class Make>
  const BlockFormat& get(const Make& make) {
    std::call_once(once_, [&] {
      const NoFork no_fork;
      format_.emplace(make());
    });
    return *format_;
  }

 private:
  std::once_flag once_;
  std::optional<BlockFormat> format_;
};

}  // namespace

BlockFormat BlockFormat::named(std::string_view name) {
  auto& of_floats = made_once([] { return std::array<LazyFormat, float_formats.size()>(); });
  auto& of_blocks = made_once([] { return std::array<LazyFormat, cpu::block_layouts.size()>(); });
  const auto is_named = [&](std::string_view lower_case) {
    return std::ranges::equal(name, lower_case, {}, [](char letter) {
      return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : +letter;
    });
  };
  for (std::size_t i = 0; i < float_formats.size(); ++i) {
    if (!is_named(to_string(float_formats[i]))) continue;
    return of_floats[i].get([&] { return detail::FormatAccess::of_floats(float_formats[i]); });
  }
  for (std::size_t i = 0; i < cpu::block_layouts.size(); ++i) {
    const cpu::BlockLayout& layout = cpu::block_layouts[i];
    if (!is_named(layout.name)) continue;
    return of_blocks[i].get([&] {
      return detail::FormatAccess::of_blocks(layout, gguf_decoders::decoder_of(layout.encoding));
    });
  }
  std::string known;
  for (const cpu::BlockLayout& layout : cpu::block_layouts)
    known += std::string(layout.name) + ", ";
  fail(ErrorKind::unsupported, "the format {} is not supported; weft reads {}f32, f16 and bf16",
       name, known);
}

}  // namespace weft
