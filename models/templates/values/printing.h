// Values as text. What an untrusted character is escaped to is untrusted too.

#pragma once

#include <string>

#include "templates/values/value.h"

namespace weft::models::jinja {

/// Python's `str`.
Value printed(const Value& value);
/// Python's `repr`. Where that shows an address, as for a function, this leaves it out.
Value represented(const Value& value);
/// Printed, and escaped for HTML unless it is markup already. The result is markup.
Value escaped(const Value& value);
/// Python's escape for a character by its number, such as `\xe9` or `\u2028`.
std::string numeric_escape(char32_t character);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  /// A string, or None to write one line.
  Value indent;
  Value item_separator;
  Value key_separator;
};

Value as_json(const Value& value, const JsonStyle& style);

}  // namespace weft::models::jinja
