#include "templates/syntax/lexer.h"

#include <algorithm>
#include <charconv>

#include "fail.h"
#include "templates/values/characters.h"
#include "templates/values/numbers.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// Every line ends with "\n", except that the last loses its end.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (; !source.empty(); source.remove_prefix(source.starts_with("\r\n") ? 2 : 1))
    text += source[0] == '\r' ? '\n' : source[0];
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string_view after_all(std::string_view text, bool (*accepts)(char32_t)) {
  for (std::string_view rest = text; !rest.empty() && accepts(take_first(rest));) text = rest;
  return text;
}

std::string_view before_whitespace(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_whitespace(take_last(rest));) text = rest;
  return text;
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  const bool is_found = text.starts_with(prefix);
  if (is_found) text.remove_prefix(prefix.size());
  return is_found;
}

bool starts_with_digit(std::string_view text) {
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

/// Digits, with single underscores between them.
bool skip_digits(std::string_view& text) {
  if (!starts_with_digit(text)) return false;
  while (starts_with_digit(text) || (text.starts_with('_') && starts_with_digit(text.substr(1))))
    text.remove_prefix(1);
  return true;
}

/// Skips `closer` with any '-' or '+' before it, and the whitespace that goes with it.
bool skip_closer(std::string_view& text, std::string_view closer) {
  const bool is_statement = closer != "}}";
  std::string_view rest = text;
  const bool strips = skip_prefix(rest, "-");
  const bool keeps = !strips && is_statement && skip_prefix(rest, "+");
  if (!skip_prefix(rest, closer)) return false;
  if (strips) rest = after_all(rest, is_whitespace);
  if (is_statement && !keeps) skip_prefix(rest, "\n");
  text = rest;
  return true;
}

/// What follows the name, if `text` starts with a tag of that name.
std::optional<std::string_view> after_tag_name(std::string_view text, std::string_view name) {
  if (!skip_prefix(text, "{%")) return {};
  if (!skip_prefix(text, "-")) skip_prefix(text, "+");
  text = after_all(text, is_whitespace);
  if (!skip_prefix(text, name)) return {};
  return after_all(text, is_whitespace);
}

/// Decodes what follows a backslash in a string literal.
void take_escape(std::string_view& text, std::string& out) {
  if (!is_ascii(text[0])) {
    out += numeric_escape(take_first(text));  // Jinja escapes it first, and so keeps that escape.
    return;
  }
  const char letter = text[0];
  const bool is_octal = letter >= '0' && letter <= '7';
  if (!is_octal) text.remove_prefix(1);
  if (const std::size_t index = std::string_view("\\'\"abfnrtv").find(letter); index != not_found) {
    out += "\\'\"\a\b\f\n\r\t\v"[index];
  } else if (is_octal || letter == 'x' || letter == 'u' || letter == 'U') {
    const std::size_t width = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = text.substr(0, width);
    std::uint32_t number = 0;
    const std::size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, is_octal ? 8 : 16)
            .ptr -
        digits.data();
    if ((!is_octal && used < width) || number > 0x10ffff || (number >= 0xd800 && number < 0xe000))
      refuse("a string has an escape that gives no character");
    append(out, number);
    text.remove_prefix(used);
  } else if (letter == 'N') {
    refuse("escapes by a character's name are not supported");
  } else if (letter != '\n') {
    out += {'\\', letter};
  }
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_newlines(source)), rest_(source_) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(find_opener());
      if (rest_.empty() || read_raw_block()) continue;
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else {
        read_tag();
      }
    }
    add(Token::Type::end, "");
    return std::move(tokens_);
  }

  /// Of the start of `rest_`.
  int line() {
    const std::size_t position = source_.size() - rest_.size();
    for (; counted_ < position; ++counted_) line_ += source_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

 private:
  void add(Token::Type type, std::string_view spelling, Value value = {}) {
    tokens_.push_back({type, std::string(spelling), std::move(value), line()});
  }

  std::size_t find_opener() const {
    std::size_t at = rest_.find('{');
    while (at < rest_.size() - 1 && std::string_view("{%#").find(rest_[at + 1]) == not_found)
      at = rest_.find('{', at + 1);
    return at < rest_.size() - 1 ? at : rest_.size();
  }

  /// A tag or the end follows those bytes.
  void read_text(std::size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size, 3);
    if (tag.ends_with('-')) {
      text = before_whitespace(text);
    } else if (!tag.empty() && !tag.ends_with('+') && !tag.starts_with("{{")) {
      // A statement or a comment loses the indentation before it.
      const std::size_t line_start = text.rfind('\n') + 1;
      const bool starts_line =
          line_start > 0 || text.data() == source_.data() || text.data()[-1] == '\n';
      if (starts_line && after_all(text.substr(line_start), is_whitespace).empty())
        text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Type::text, "", Value::string(text));
    rest_.remove_prefix(size);
  }

  bool read_raw_block() {
    std::optional<std::string_view> content = after_tag_name(rest_, "raw");
    // Unlike other tags, this one keeps the newline after it.
    if (!content || content->starts_with('+') ||
        !(skip_prefix(*content, "%}") || skip_closer(*content, "%}")))
      return false;
    rest_ = *content;
    for (std::size_t at = rest_.find("{%"); at != not_found; at = rest_.find("{%", at + 1)) {
      std::optional<std::string_view> after = after_tag_name(rest_.substr(at), "endraw");
      if (!after || !skip_closer(*after, "%}")) continue;
      read_text(at);
      rest_ = *after;
      return true;
    }
    refuse("'raw' has no 'endraw'");
  }

  void skip_opener() {
    rest_.remove_prefix(2);
    if (!skip_prefix(rest_, "-")) skip_prefix(rest_, "+");
  }

  void skip_comment() {
    skip_opener();
    if (rest_.find("#}") == not_found) refuse("a comment has no end");
    while (!skip_closer(rest_, "#}")) rest_.remove_prefix(1);
  }

  void read_tag() {
    const std::string_view closer = rest_.starts_with("{{") ? "}}" : "%}";
    add(Token::Type::symbol, rest_.substr(0, 2));
    skip_opener();
    open_brackets_ = 0;
    while (!(rest_ = after_all(rest_, is_whitespace)).empty()) {
      // Inside brackets, "}}" closes two dicts.
      if (std::string_view after = rest_; open_brackets_ <= 0 && skip_closer(after, closer)) {
        add(Token::Type::symbol, closer);
        rest_ = after;
        return;
      }
      read_token();
    }
  }

  void read_token() {
    if (starts_with_digit(rest_)) return read_number();
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    const std::size_t name_size = rest_.size() - after_all(rest_, is_word_character).size();
    const std::size_t size = name_size > 0 ? name_size : symbol_size();
    add(name_size > 0 ? Token::Type::name : Token::Type::symbol, rest_.substr(0, size));
    if (std::string_view("([{").find(rest_[0]) != not_found) ++open_brackets_;
    if (std::string_view(")]}").find(rest_[0]) != not_found) --open_brackets_;
    rest_.remove_prefix(size);
  }

  std::size_t symbol_size() const {
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return 2;
    }
    if (std::string_view("+-*/%~()[]{}<>=.:|,").find(rest_[0]) != not_found) return 1;
    refuse("unexpected character '{:.1}'", rest_);
  }

  void read_number() {
    std::string_view after = rest_;
    skip_digits(after);
    const std::size_t after_whole = after.size();
    // In `a.0.1`, the digits are two indices.
    if (rest_.data()[-1] != '.') {
      if (std::string_view rest = after; skip_prefix(rest, ".") && skip_digits(rest)) after = rest;
      if (std::string_view rest = after; skip_prefix(rest, "e") || skip_prefix(rest, "E")) {
        if (!skip_prefix(rest, "-")) skip_prefix(rest, "+");
        if (skip_digits(rest)) after = rest;
      }
    }
    const bool is_real = after.size() < after_whole;
    if (rest_[0] == '0' && rest_.substr(1, 1).find_first_of("bBoOxX") == 0)
      after = after_all(rest_, is_word_character);
    const std::string_view digits = rest_.substr(0, rest_.size() - after.size());
    if (is_real) {
      add(Token::Type::literal, "", Value::real(parse_real(digits).value_or(0)));
    } else if (const std::optional<std::int64_t> number = parse_integer(digits, 0)) {
      add(Token::Type::literal, "", Value::integer(*number));
    } else {
      refuse("'{:.200}' is no number", digits);
    }
    rest_ = after;
  }

  void read_string() {
    std::string text;
    std::string_view rest = rest_.substr(1);
    while (!skip_prefix(rest, rest_.substr(0, 1))) {
      if (rest.size() < 2) refuse("a string has no end");
      if (skip_prefix(rest, "\\")) {
        take_escape(rest, text);
      } else {
        append(text, take_first(rest));
      }
    }
    add(Token::Type::literal, "", Value::string(text));
    rest_ = rest;
  }

  const std::string source_;
  std::string_view rest_;
  std::vector<Token> tokens_;
  int open_brackets_ = 0;
  /// The line of the byte at `counted_`.
  int line_ = 1;
  std::size_t counted_ = 0;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  Lexer lexer(source);
  try {
    return lexer.run();
  } catch (const Error& error) {
    refuse_syntax(lexer.line(), error.what());
  }
}

void refuse_syntax(int line, std::string_view cause) {
  fail(ErrorKind::format, "chat template, line {}: {}", line, cause);
}

}  // namespace weft::models::jinja
