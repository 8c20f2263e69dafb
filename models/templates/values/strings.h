// Python's operations on strings. Each byte of a result is as trusted as the one that it came from.

#pragma once

#include <string>
#include <string_view>

#include "templates/values/value.h"
#include "text/unicode.h"

namespace weft::models::jinja {

inline constexpr std::size_t not_found = std::string_view::npos;

std::size_t count_characters(const Value& string);
/// The offset in bytes of a character, or the string's size if it has no more than `index`.
std::size_t offset_of(const Value& string, std::size_t index);

// Offsets in bytes, or `not_found`.
std::size_t find_first(std::string_view text, std::string_view part, std::size_t from = 0);
std::size_t find_last(std::string_view text, std::string_view part);

enum class Side : std::uint8_t { left, right, both };

/// If `characters` is None, without whitespace.
Value stripped(const Value& string, const Value& characters, Side side);
/// If `separator` is None, at runs of whitespace. It cuts from that side, at most `limit` times
/// unless that is negative.
Value split_at(const Value& string, const Value& separator, std::int64_t limit, Side side);
Value split_lines(const Value& string, bool keeps_ends);
/// At most `limit` times, unless that is negative.
Value replaced(const Value& string, const Value& old, const Value& replacement, std::int64_t limit);
Value padded(const Value& string, std::int64_t width, const Value& fill, Side side);

/// Calls `map(out, character, rest)` to write each character's replacement.
template <class Map>
void append_mapped(Text& text, const Value& string, Map map) {
  // The replacements are collected in pieces of this size, since `out` is not counted as memory.
  constexpr std::size_t piece_bytes = 4096;
  std::string out;
  for (std::string_view rest = string.view(); !rest.empty(); out.clear()) {
    const Text::Run run = string.run_at(string.size() - rest.size());
    while (rest.size() > string.size() - run.end && out.size() < piece_bytes) {
      const char32_t character = take_first(rest);
      map(out, character, rest);
    }
    spend(1 + out.size() / 4);
    text.append(out, run.is_untrusted);
  }
}

}  // namespace weft::models::jinja
