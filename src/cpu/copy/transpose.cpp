// Square blocks, with one 128-bit vector in each row, are transposed in registers by rounds of
// interleaving. The work is memory-bound, so wider vectors gain nothing, and it is compiled for the
// baseline target only.

#include "cpu/copy/transpose.h"

#include "cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

template <class Word>
HWY_INLINE void transpose_square(Word* to, std::int64_t to_stride, const Word* from,
                                 std::int64_t from_stride) {
  const hn::Full128<Word> d;
  constexpr int side = 16 / sizeof(Word);
  hn::Vec<decltype(d)> rows[side];
  for (int r = 0; r < side; ++r) rows[r] = hn::LoadU(d, from + r * from_stride);
#pragma GCC unroll 4
  for (int round = 1; round < side; round *= 2) {
    hn::Vec<decltype(d)> mixed[side];
    for (int r = 0; r < side / 2; ++r) {
      mixed[2 * r] = hn::InterleaveLower(d, rows[r], rows[r + side / 2]);
      mixed[2 * r + 1] = hn::InterleaveUpper(d, rows[r], rows[r + side / 2]);
    }
    for (int r = 0; r < side; ++r) rows[r] = mixed[r];
  }
  for (int r = 0; r < side; ++r) hn::StoreU(rows[r], d, to + r * to_stride);
}

template <class Word>
void transpose_words(void* destination, std::int64_t to_stride, const void* source,
                     std::int64_t from_stride, std::int64_t rows, std::int64_t columns) {
  auto* to = static_cast<Word*>(destination);
  const auto* from = static_cast<const Word*>(source);
  constexpr std::int64_t side = 16 / sizeof(Word);
  const std::int64_t whole_rows = rows - rows % side;
  const std::int64_t whole_columns = columns - columns % side;
  for (std::int64_t c = 0; c < whole_columns; c += side) {
    for (std::int64_t r = 0; r < whole_rows; r += side) {
      transpose_square(to + c * to_stride + r, to_stride, from + r * from_stride + c, from_stride);
    }
  }
  for (std::int64_t c = 0; c < columns; ++c) {
    for (std::int64_t r = c < whole_columns ? whole_rows : 0; r < rows; ++r) {
      std::memcpy(to + c * to_stride + r, from + r * from_stride + c, sizeof(Word));
    }
  }
}

auto transposer(int size) {
  if (size == 4) return transpose_words<std::uint32_t>;
  if (size == 8) return transpose_words<std::uint64_t>;
  return size == 2 ? transpose_words<std::uint16_t> : transpose_words<std::uint8_t>;
}

}  // namespace
}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace weft::cpu {

void transpose(void* to, std::int64_t to_stride, const void* from, std::int64_t from_stride,
               std::int64_t rows, std::int64_t columns, int size) {
  HWY_STATIC_DISPATCH(transposer)(size)(to, to_stride, from, from_stride, rows, columns);
}

}  // namespace weft::cpu
