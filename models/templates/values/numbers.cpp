#include "templates/values/numbers.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <sstream>

#include "templates/values/characters.h"
#include "text/unicode.h"

namespace weft::models::jinja {
namespace {

[[noreturn]] void refuse_overflow() { refuse("an integer needs more than 64 bits"); }

struct Numeral {
  bool is_negative = false;
  std::string digits;
};

/// In small ASCII letters and digits, and without its sign, underscores or surrounding spaces.
/// It has no digits if it cannot be a number.
Numeral read_numeral(std::string_view text) {
  spend(text.size());
  text = without_trailing_space(without_leading_space(text));
  Numeral numeral;
  numeral.is_negative = text.starts_with('-');
  if (numeral.is_negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.find_first_of("+-_") == 0 || text.ends_with('_') ||
      text.find("__") != std::string_view::npos)
    return {};
  while (!text.empty()) {
    char32_t character = take_first(text);
    if (is_decimal(character)) character = '0' + decimal_value(character);
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
    if (character != '_') append(numeral.digits, character);
  }
  return numeral;
}

}  // namespace

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) refuse_overflow();
  return a;
}

std::int64_t checked_difference(std::int64_t a, std::int64_t b) {
  if (__builtin_sub_overflow(a, b, &a)) refuse_overflow();
  return a;
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) refuse_overflow();
  return a;
}

std::int64_t truncated(double number) {
  if (!std::isfinite(number)) refuse("{} is no integer", number);
  if (std::abs(number) >= 0x1p63) refuse_overflow();
  return static_cast<std::int64_t>(number);
}

std::optional<std::int64_t> parse_integer(std::string_view text, std::int64_t base) {
  const Numeral numeral = read_numeral(text);
  std::string_view digits = numeral.digits;
  const int prefixed = digits.starts_with("0x")   ? 16
                       : digits.starts_with("0o") ? 8
                       : digits.starts_with("0b") ? 2
                                                  : 0;
  if (prefixed != 0 && (base == 0 || base == prefixed)) {
    base = prefixed;
    digits.remove_prefix(2);
  } else if (base == 0) {
    if (digits.starts_with('0') && digits.find_first_not_of('0') != std::string_view::npos)
      return {};
    base = 10;
  }
  if (base < 2 || base > 36 || digits.empty() || digits.starts_with('-')) return {};
  std::int64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, static_cast<int>(base));
  if (stop != end) return {};
  if (error != std::errc()) refuse_overflow();
  return numeral.is_negative ? -number : number;
}

std::optional<double> parse_real(std::string_view text) {
  const auto [is_negative, digits] = read_numeral(text);
  double number = digits == "nan" ? NAN : INFINITY;
  if (digits != "nan" && digits != "inf" && digits != "infinity") {
    if (digits.find_first_not_of("0123456789.e+-") != std::string::npos) return {};
    // A stream, since `strtod` follows the locale and not every library has `from_chars` for reals.
    std::istringstream stream(digits);
    stream.imbue(std::locale::classic());
    stream >> std::noskipws >> number;
    const bool overflows = stream.fail() && number > 1;
    if (!stream.eof() || (stream.fail() && !overflows)) return {};
    if (overflows) number = INFINITY;
  }
  return is_negative ? -number : number;
}

std::string real_as_text(double number) {
  if (std::isnan(number)) return "nan";
  // fmt changes to an exponent at the same sizes as Python, but leaves out the ".0".
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace weft::models::jinja
