// The x86 instruction sets of the integer kernels. Whoever includes this declares the intrinsics
// first: the library with <immintrin.h>, and the tests with SIMDe, which emulates them.
//
// Each is a template on a `Tag` that is local to the including file. That keeps its kernels local
// too, since they are compiled with that file's options.

#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpu/quantized/kernels.h"

namespace weft::cpu::isa {

template <class Tag>
struct Vectors256 {
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  using Ints [[gnu::vector_size(32)]] = std::int32_t;
  using Floats [[gnu::vector_size(32)]] = float;
  static constexpr int tile_panels = 1;

  [[gnu::always_inline]] static __m128i load_16(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
  }
  [[gnu::always_inline]] static Floats load_halves(const void* from) {
    return Floats(_mm256_cvtph_ps(load_16(from)));
  }
  [[gnu::always_inline]] static Words load_bytes(const void* from) {
    return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
  }
  /// The f16 in the low half of each word.
  [[gnu::always_inline]] static Floats halves(Words words) {
    const auto low = __m256i(words & 0xFFFF);
    return Floats(_mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1))));
  }
  /// Each byte of `indices` chooses one of 16.
  [[gnu::always_inline]] static Words look_up(const std::uint8_t* table, Words indices) {
    return Words(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16(table)), __m256i(indices)));
  }
  [[gnu::always_inline]] static Floats multiply_add(Floats a, Floats b, Floats c) {
    return Floats(_mm256_fmadd_ps(__m256(a), __m256(b), __m256(c)));
  }
};

/// AVX2 has no dot product. Its product of bytes saturates at 16 bits, so it serves codes of up to
/// six bits, and a group's 16-bit sums are widened only once. Codes of eight bits are widened
/// first.
template <class Tag>
struct Avx2 : Vectors256<Tag> {
  using Words = typename Vectors256<Tag>::Words;
  using Ints = typename Vectors256<Tag>::Ints;

  /// Makes the compiler add at once. It would rather add all products of a group in a tree, for
  /// which there are too few registers.
  [[gnu::always_inline]] static Words in_order(Words sums) {
#ifdef __AVX2__
    asm("" : "+x"(sums));
#endif
    return sums;
  }

  struct Bytes {
    static constexpr Arithmetic arithmetic = Arithmetic::bytes_to_i16;
    static constexpr int subtracted = 0;
    static constexpr int parts = 1;

    [[gnu::always_inline]] static Words part(Words codes, int /*part*/) { return codes; }
    [[gnu::always_inline]] static Words add(Words sums, Words codes, Words x) {
      const __m256i pairs = _mm256_maddubs_epi16(__m256i(codes), __m256i(x));
      return in_order(Words(_mm256_add_epi16(__m256i(sums), pairs)));
    }
    [[gnu::always_inline]] static Ints total(Words sums) {
      return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
    }
  };

  struct Shorts {
    static constexpr Arithmetic arithmetic = Arithmetic::shorts_to_i32;
    static constexpr int subtracted = 0;
    static constexpr int parts = 2;

    [[gnu::always_inline]] static Words part(Words codes, int part) {
      return part == 0 ? codes & 0x00FF00FF : Words(_mm256_srli_epi16(__m256i(codes), 8));
    }
    [[gnu::always_inline]] static Words add(Words sums, Words codes, Words x) {
      return in_order(sums + Words(_mm256_madd_epi16(__m256i(codes), __m256i(x))));
    }
    [[gnu::always_inline]] static Ints total(Words sums) { return Ints(sums); }
  };

  template <int ZeroPoint>
  using Dot = std::conditional_t<ZeroPoint == 128, Shorts, Bytes>;
};

/// What both widths of VNNI share. Its instruction takes unsigned bytes times signed ones.
template <class Isa>
struct VnniDot {
  using Words = typename Isa::Words;
  static constexpr Arithmetic arithmetic = Arithmetic::bytes_to_i32;
  static constexpr int subtracted = 0;
  static constexpr int parts = 1;

  [[gnu::always_inline]] static Words part(Words codes, int /*part*/) { return codes; }
  [[gnu::always_inline]] static Words add(Words sums, Words codes, Words x) {
    return Isa::dot(sums, codes, x);
  }
  [[gnu::always_inline]] static auto total(Words sums) { return typename Isa::Ints(sums); }
};

template <class Tag>
struct AvxVnni : Vectors256<Tag> {
  using Words = typename Vectors256<Tag>::Words;

  [[gnu::always_inline]] static Words dot(Words sums, Words codes, Words x) {
    return Words(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(codes), __m256i(x)));
  }
  template <int ZeroPoint>
  using Dot = VnniDot<AvxVnni>;
};

/// A vector is a whole panel, so a tile takes two of those.
template <class Tag>
struct Avx512Vnni {
  using Words [[gnu::vector_size(64)]] = std::uint32_t;
  using Ints [[gnu::vector_size(64)]] = std::int32_t;
  using Floats [[gnu::vector_size(64)]] = float;
  static constexpr int tile_panels = 2;

  // The intrinsics without a mask start from an undefined vector, of which GCC 12 warns.
  static constexpr std::uint16_t all = 0xFFFF;

  [[gnu::always_inline]] static Floats load_halves(const void* from) {
    return Floats(
        _mm512_maskz_cvtph_ps(all, _mm256_loadu_si256(static_cast<const __m256i*>(from))));
  }
  [[gnu::always_inline]] static Words load_bytes(const void* from) {
    return Words(_mm512_maskz_cvtepu8_epi32(all, Vectors256<Tag>::load_16(from)));
  }
  [[gnu::always_inline]] static Floats halves(Words words) {
    return Floats(_mm512_maskz_cvtph_ps(all, _mm512_maskz_cvtepi32_epi16(all, __m512i(words))));
  }
  [[gnu::always_inline]] static Words look_up(const std::uint8_t* table, Words indices) {
    const __m512i tables = _mm512_maskz_broadcast_i32x4(all, Vectors256<Tag>::load_16(table));
    return Words(_mm512_shuffle_epi8(tables, __m512i(indices)));
  }
  [[gnu::always_inline]] static Floats multiply_add(Floats a, Floats b, Floats c) {
    return Floats(_mm512_fmadd_ps(__m512(a), __m512(b), __m512(c)));
  }
  [[gnu::always_inline]] static Words dot(Words sums, Words codes, Words x) {
    return Words(_mm512_dpbusd_epi32(__m512i(sums), __m512i(codes), __m512i(x)));
  }
  template <int ZeroPoint>
  using Dot = VnniDot<Avx512Vnni>;
};

}  // namespace weft::cpu::isa
