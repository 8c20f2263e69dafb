#include "templates/values/characters.h"

#include <utf8proc.h>

#include <array>

#include "templates/values/strings.h"
#include "text/unicode.h"

namespace weft::models::jinja {
namespace {

utf8proc_int32_t code_point(char32_t character) { return static_cast<utf8proc_int32_t>(character); }

bool is_in(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code_point(character));
  return category >= first && category <= last;
}

bool is_upper(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

bool is_lower(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

bool is_cased(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

std::u32string case_folded(char32_t character) {
  std::array<utf8proc_int32_t, 4> parts = {};
  const utf8proc_ssize_t count = utf8proc_decompose_char(code_point(character), parts.data(),
                                                         parts.size(), UTF8PROC_CASEFOLD, nullptr);
  return {parts.begin(), parts.begin() + count};
}

/// A letter that folds to several, such as ß or ﬁ, becomes as many capitals.
void append_capital(std::string& out, char32_t character, bool is_title) {
  const auto convert = is_title ? utf8proc_totitle : utf8proc_toupper;
  if (character < 0x80 || is_upper(character)) return append(out, convert(code_point(character)));
  const std::u32string parts = case_folded(character);
  if (parts.size() < 2) return append(out, convert(code_point(character)));
  for (std::size_t i = 0; i < parts.size(); ++i)
    append(out, is_title && i > 0 ? parts[i] : convert(code_point(parts[i])));
}

void append_small(std::string& out, char32_t previous, char32_t character, std::string_view rest) {
  if (character == U'Σ' && is_cased(previous) && (rest.empty() || !is_cased(take_first(rest))))
    return append(out, U'ς');
  append(out, utf8proc_tolower(code_point(character)));
  if (character == U'İ') append(out, U'\u0307');
}

/// Whether the character after `previous`, if there is one, becomes a capital.
bool becomes_capital(Case wanted, bool is_first, char32_t previous, char32_t character) {
  switch (wanted) {
    case Case::upper:
      return true;
    case Case::swapped:
      return is_lower(character);
    case Case::capitalized:
      return is_first;
    case Case::title:
      return !is_cased(previous);
    case Case::jinja_title:
      return is_first || is_whitespace(previous) ||
             std::u32string_view(U"-({[<").find(previous) != std::u32string_view::npos;
    default:
      return false;
  }
}

}  // namespace

bool is_whitespace(char32_t character) {
  return is_space(character) || (character >= 0x1c && character <= 0x1f);
}

bool is_line_break(char32_t character) {
  return (character >= '\n' && character <= '\r') || (character >= 0x1c && character <= 0x1e) ||
         character == 0x85 || character == 0x2028 || character == 0x2029;
}

bool is_printable(char32_t character) {
  return character == ' ' || is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_alphabetic(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_digit_like(char32_t character) {
  constexpr std::u32string_view others = U"⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉⓪①②③④⑤⑥⑦⑧⑨";
  return is_decimal(character) || others.find(character) != std::u32string_view::npos;
}

bool is_numeric(char32_t character) {
  return is_in(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_alphanumeric(char32_t character) {
  return is_alphabetic(character) || is_numeric(character);
}

bool is_word_character(char32_t character) {
  return character == '_' || is_alphanumeric(character);
}

int decimal_value(char32_t character) {
  // Unicode keeps each script's digits together, from 0 to 9.
  int before = 0;
  while (is_decimal(character - before - 1)) ++before;
  return before % 10;
}

Value in_case(const Value& string, Case wanted) {
  Text text;
  bool is_first = true;
  char32_t previous = 0;
  append_mapped(text, string, [&](std::string& out, char32_t character, std::string_view rest) {
    if (wanted == Case::folded) {
      for (const char32_t part : case_folded(character)) append(out, part);
    } else if (becomes_capital(wanted, is_first, previous, character)) {
      append_capital(out, character, wanted == Case::capitalized || wanted == Case::title);
    } else {
      append_small(out, previous, character, rest);
    }
    is_first = false;
    previous = character;
  });
  const Flavor flavor = wanted == Case::jinja_title ? Flavor::ordinary : string.flavor();
  return Value::string(std::move(text)).with(flavor);
}

bool has_case(const Value& string, Case wanted) {
  bool has_cased = false;
  char32_t previous = 0;
  for (std::string_view rest = string.view(); !rest.empty();) {
    spend(1);
    const char32_t character = take_first(rest);
    if (is_cased(character)) {
      if (becomes_capital(wanted, false, previous, character) == is_lower(character)) return false;
      has_cased = true;
    }
    previous = character;
  }
  return has_cased;
}

}  // namespace weft::models::jinja
