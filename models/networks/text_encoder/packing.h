// Lays texts of mixed lengths end to end in the rows of batches, so that next to no work goes to
// padding, and a few shapes serve all texts.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft::models::text_encoder {

struct PackingLimits {
  /// The tokens in a row, unless a text is longer.
  std::int64_t row_tokens;
  /// The tokens in a batch, unless a row is longer.
  std::int64_t batch_tokens;
};

struct PackedText {
  std::int64_t text;   ///< Its place in the list that was given.
  std::int64_t start;  ///< Of its tokens, counted through all rows.
};

struct PackedBatch {
  std::int64_t rows = 0;    ///< A power of two.
  std::int64_t length = 0;  ///< A `padded_length`.
  std::vector<PackedText> texts;
};

/// The next multiple of 8, and from 64 on the next of four steps for each power of two.
std::int64_t padded_length(std::int64_t length);

/// Fills each row with the longest texts that still fit. The batches with the longest come first.
std::vector<PackedBatch> pack(std::span<const std::int64_t> lengths, const PackingLimits& limits);

}  // namespace weft::models::text_encoder
