// Text is valid UTF-8 here, except where a function says otherwise.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

inline constexpr std::string_view replacement_character = "\xef\xbf\xbd";

/// How many of these bytes, from the first on, are valid UTF-8.
std::size_t valid_length(std::string_view bytes);
/// With U+FFFD for each broken character.
std::string made_valid(std::string_view bytes);
/// The length of the bytes at the end that start a character but do not finish it.
std::size_t unfinished_length(std::string_view bytes);

inline bool is_ascii(char byte) { return (byte & 0x80) == 0; }
inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// The offset after the character that starts at `offset`.
inline std::size_t end_of_character(std::string_view text, std::size_t offset) {
  while (++offset < text.size() && is_continuation(text[offset])) {
  }
  return offset;
}

/// Removes the first character of `text`, and returns it.
char32_t take_first(std::string_view& text);
char32_t take_last(std::string_view& text);
/// The same for the first extended grapheme cluster: what a reader takes for one character.
std::string_view take_grapheme(std::string_view& text);
void append(std::string& text, char32_t character);

bool is_space(char32_t character);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

void append_lower_case(std::string& text, char32_t character);
std::string lower_case(std::string_view text);

enum class NormalForm : std::uint8_t { nfc, nfd, nfkc, nfkd };
/// To `replaced` it adds, for each character of the result, how many of `text` that stands for.
std::string normalize(std::string_view text, NormalForm form,
                      std::vector<std::uint32_t>* replaced = nullptr);

/// The printable characters that stand for bytes in a byte-level vocabulary.
const std::array<char32_t, 256>& byte_alphabet();

}  // namespace weft::models
