#include "cpu/quantized/layout.h"

#include <algorithm>
#include <cstring>

namespace weft::cpu {
namespace {

/// Four words, which every processor can shuffle in a register.
using FourWords [[gnu::vector_size(16)]] = std::uint32_t;

/// Copies four words of each of four rows, which are `stride` apart, to their places in a panel.
void interleave_four_rows(const std::byte* from, std::int64_t stride, std::byte* to) {
  FourWords rows[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&rows[i], from + i * stride, sizeof(FourWords));
  const FourWords pairs[4] = {__builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5),
                              __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5),
                              __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7),
                              __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7)};
  const FourWords words[4] = {__builtin_shufflevector(pairs[0], pairs[1], 0, 1, 4, 5),
                              __builtin_shufflevector(pairs[0], pairs[1], 2, 3, 6, 7),
                              __builtin_shufflevector(pairs[2], pairs[3], 0, 1, 4, 5),
                              __builtin_shufflevector(pairs[2], pairs[3], 2, 3, 6, 7)};
  for (int i = 0; i < 4; ++i) std::memcpy(to + 4 * panel_rows * i, &words[i], sizeof(FourWords));
}

template <std::size_t Bytes>
void interleave_field(const std::byte* from, std::int64_t stride, std::int64_t rows,
                      std::byte* to) {
  for (std::int64_t row = 0; row < rows; ++row) {
    std::memcpy(to + row * Bytes, from + row * stride, Bytes);
  }
}

}  // namespace

void interleave_panel(const BlockLayout& layout, std::int64_t rows, std::int64_t blocks,
                      const std::byte* from, std::byte* panel) {
  const std::int64_t stride = blocks * layout.bytes;
  const std::int64_t words = layout.words();
  const std::int64_t spare_bytes = layout.spare_bytes();
  const std::int64_t first_word = layout.first_word;
  const std::int64_t first_spare = first_word > 0 ? 0 : 4 * words;
  constexpr std::int64_t word_stride = 4 * panel_rows;
  if (rows < panel_rows) std::fill_n(panel, panel_rows * stride, std::byte{0});

  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::byte* source = from + block * layout.bytes;
    std::byte* target = panel + block * panel_rows * layout.bytes;
    std::int64_t word = 0;
    for (; rows == panel_rows && word + 4 <= words; word += 4) {
      for (std::int64_t row = 0; row < panel_rows; row += 4) {
        interleave_four_rows(source + row * stride + first_word + 4 * word, stride,
                             target + word * word_stride + 4 * row);
      }
    }
    for (; word < words; ++word) {
      interleave_field<4>(source + first_word + 4 * word, stride, rows,
                          target + word * word_stride);
    }
    target += words * word_stride;
    if (spare_bytes == 2) interleave_field<2>(source + first_spare, stride, rows, target);
    if (spare_bytes == 1) interleave_field<1>(source + first_spare, stride, rows, target);
  }
}

void deinterleave_panel(const BlockLayout& layout, std::int64_t rows, std::int64_t blocks,
                        const std::byte* panel, std::byte* to) {
  for (int row = 0; row < rows; ++row) {
    deinterleave_row(layout, row, blocks, panel, to + row * blocks * layout.bytes);
  }
}

void deinterleave_row(const BlockLayout& layout, int row, std::int64_t blocks,
                      const std::byte* panel, std::byte* to) {
  const std::int64_t bytes = layout.bytes;
  const std::int64_t words = layout.words();
  const std::int64_t first_word = layout.first_word;
  const int spare_bytes = layout.spare_bytes();
  const int first_spare = first_word > 0 ? 0 : 4 * layout.words();
  const int spare = layout.interleaved_offset(row, first_spare);
  for (std::int64_t block = 0; block < blocks; ++block, panel += panel_rows * bytes, to += bytes) {
    for (std::int64_t word = 0; word < words; ++word) {
      std::memcpy(to + first_word + 4 * word, panel + 4 * (word * panel_rows + row), 4);
    }
    if (spare_bytes == 2) std::memcpy(to + first_spare, panel + spare, 2);
    if (spare_bytes == 1) to[first_spare] = panel[spare];
  }
}

}  // namespace weft::cpu
