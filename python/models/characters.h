// Ranges of a text count bytes in C++, and characters in Python, as its slices do.

#pragma once

#include <string_view>
#include <vector>

#include <weft/models/tokenizer.h>

namespace weft::python {

using TextRanges = std::vector<models::TextRange>;

/// For `plain_ranges`, which its error names if one leaves the text.
TextRanges in_bytes(TextRanges ranges, std::string_view text);
TextRanges in_characters(TextRanges ranges, std::string_view text);
/// Converts the offsets of all its windows.
void offsets_to_characters(models::Encoding& encoding, std::string_view first,
                           std::string_view second = {});

}  // namespace weft::python
