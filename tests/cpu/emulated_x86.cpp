// The kernels of VNNI, compiled against SIMDe, which emulates the intrinsics in plain C++.

#include "cpu/emulated_x86.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/f16c.h>

namespace weft::test::emulated_x86 {
namespace {

// SIMDe 0.7.4 lacks the following. The kernels give them only masks of all ones.

template <class Element, int Bytes>
using Vector [[gnu::vector_size(Bytes)]] = Element;

__m512 widen_halves(std::uint16_t /*mask*/, __m256i halves) {
  const __m256 parts[] = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
  __m512 joined;
  __builtin_memcpy(&joined, parts, sizeof(joined));
  return joined;
}

__m512i widen_bytes(std::uint16_t /*mask*/, __m128i bytes) {
  return __m512i(
      __builtin_convertvector(Vector<std::uint8_t, 16>(bytes), Vector<std::int32_t, 64>));
}

__m256i narrow_words(std::uint16_t /*mask*/, __m512i words) {
  return __m256i(
      __builtin_convertvector(Vector<std::int32_t, 64>(words), Vector<std::int16_t, 32>));
}

struct Local {};

}  // namespace
}  // namespace weft::test::emulated_x86

#undef _mm512_maskz_cvtph_ps
#undef _mm512_maskz_cvtepu8_epi32
#undef _mm512_maskz_cvtepi32_epi16
#undef _mm256_dpbusd_avx_epi32
#define _mm512_maskz_cvtph_ps test::emulated_x86::widen_halves
#define _mm512_maskz_cvtepu8_epi32 test::emulated_x86::widen_bytes
#define _mm512_maskz_cvtepi32_epi16 test::emulated_x86::narrow_words
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32

#include "cpu/quantized/isa/x86.h"
#include "cpu/quantized/kernel_templates.h"

namespace weft::test {

constinit const cpu::IntegerKernels emulated_avx_vnni =
    cpu::integer_kernels_for<cpu::isa::AvxVnni<emulated_x86::Local>>();
constinit const cpu::IntegerKernels emulated_avx512_vnni =
    cpu::integer_kernels_for<cpu::isa::Avx512Vnni<emulated_x86::Local>>();

}  // namespace weft::test
