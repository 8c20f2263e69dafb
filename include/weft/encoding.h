#pragma once

#include <string_view>

#pragma GCC visibility push(default)

// weft reads text as UTF-8. Programs on Windows often start a text file with a byte-order mark.

namespace weft {

/// The text after UTF-8's byte-order mark, or all of it if it has none.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

/// Whether the text starts with a byte-order mark of UTF-16.
constexpr bool is_utf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

}  // namespace weft

#pragma GCC visibility pop
