// Python's classes and cases of characters.

#pragma once

#include <string>

#include "templates/values/value.h"

namespace weft::models::jinja {

bool is_whitespace(char32_t character);
bool is_line_break(char32_t character);
bool is_printable(char32_t character);
bool is_alphabetic(char32_t character);
bool is_decimal(char32_t character);
/// Decimals, and also superscripts, subscripts and circled digits.
bool is_digit_like(char32_t character);
bool is_numeric(char32_t character);
bool is_alphanumeric(char32_t character);
/// Alphanumeric or an underscore: `\w` in a pattern.
bool is_word_character(char32_t character);
/// Of a decimal in any script.
int decimal_value(char32_t character);

enum class Case : std::uint8_t {
  lower,
  upper,
  folded,
  swapped,
  capitalized,
  title,        ///< Python's method, for which a word starts after any character without a case.
  jinja_title,  ///< Jinja's filter, for which it starts after a space, a hyphen or a bracket.
};

Value in_case(const Value& string, Case wanted);
/// Whether it has characters with a case, and all are as `wanted` has them.
bool has_case(const Value& string, Case wanted);

}  // namespace weft::models::jinja
