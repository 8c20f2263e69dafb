// The interleaved layout of quantized weights. A panel is 16 rows. For each block position it holds
// the blocks of those rows, cut into 32-bit words, with the same word of all 16 rows side by side:
//
//   [word 0 of rows 0..15] [word 1 of rows 0..15] ... [the spare bytes of rows 0..15]
//
// So a SIMD lane is a row. A kernel unpacks a block with plain shifts and masks, and never sums
// across lanes. The layout is the same on every processor.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::cpu {

inline constexpr std::int64_t panel_rows = 16;

/// The formats that have integer kernels.
enum class Encoding : std::uint8_t {
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  mxfp4,
};

struct BlockLayout {
  Encoding encoding;
  std::string_view name;
  int size;  ///< Elements.
  int bytes;
  /// The byte at which the words start. The spare bytes, a scale of fewer than four, come before
  /// them if this is not 0, and otherwise after them.
  int first_word;

  constexpr int words() const { return bytes / 4; }
  constexpr int spare_bytes() const { return bytes % 4; }

  /// Where byte `offset` of the block of `row` lies among a panel's 16 blocks.
  constexpr int interleaved_offset(int row, int offset) const {
    const int turned = (offset - first_word + bytes) % bytes;
    const int word = turned / 4;
    return 64 * word + row * (word < words() ? 4 : spare_bytes()) + turned % 4;
  }
};

inline constexpr std::array block_layouts = {
    BlockLayout{Encoding::q8_0, "q8_0", 32, 34, 2},
    BlockLayout{Encoding::q4_0, "q4_0", 32, 18, 2},
    BlockLayout{Encoding::q4_1, "q4_1", 32, 20, 0},
    BlockLayout{Encoding::q5_0, "q5_0", 32, 22, 2},
    BlockLayout{Encoding::q5_1, "q5_1", 32, 24, 0},
    BlockLayout{Encoding::q2_k, "q2_k", 256, 84, 0},
    BlockLayout{Encoding::q3_k, "q3_k", 256, 110, 0},
    BlockLayout{Encoding::q4_k, "q4_k", 256, 144, 0},
    BlockLayout{Encoding::q5_k, "q5_k", 256, 176, 0},
    BlockLayout{Encoding::q6_k, "q6_k", 256, 210, 0},
    BlockLayout{Encoding::iq4_nl, "iq4_nl", 32, 18, 2},
    BlockLayout{Encoding::iq4_xs, "iq4_xs", 256, 136, 0},
    BlockLayout{Encoding::mxfp4, "mxfp4", 32, 17, 1},
};

constexpr BlockLayout layout_of(Encoding encoding) {
  for (const BlockLayout& layout : block_layouts) {
    if (layout.encoding == encoding) return layout;
  }
  return {};
}

/// Makes one panel from `rows` consecutive rows of `blocks` blocks each. If they are fewer than 16,
/// the others are zeros.
void interleave_panel(const BlockLayout& layout, std::int64_t rows, std::int64_t blocks,
                      const std::byte* from, std::byte* panel);

/// The reverse: the first `rows` rows of a panel.
void deinterleave_panel(const BlockLayout& layout, std::int64_t rows, std::int64_t blocks,
                        const std::byte* panel, std::byte* to);

/// The same for one row of a panel.
void deinterleave_row(const BlockLayout& layout, int row, std::int64_t blocks,
                      const std::byte* panel, std::byte* to);

}  // namespace weft::cpu
