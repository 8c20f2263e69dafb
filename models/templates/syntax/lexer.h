#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "templates/values/value.h"

namespace weft::models::jinja {

struct Token {
  enum class Type : std::uint8_t { text, name, literal, symbol, end };

  Type type;
  /// Of a name, or of a symbol: an operator, a bracket, or one of `{{`, `}}`, `{%` and `%}`.
  std::string spelling;
  /// Of text or of a literal.
  Value value;
  int line;
};

/// Drops comments and the whitespace that tags strip. The last token is an `end`.
std::vector<Token> tokenize(std::string_view source);

[[noreturn]] void refuse_syntax(int line, std::string_view cause);

}  // namespace weft::models::jinja
