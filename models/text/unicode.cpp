#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <vector>

namespace weft::models {
namespace {

using Point = utf8proc_int32_t;

/// The length of the first character, or a negative number if that is broken.
utf8proc_ssize_t read_first(std::string_view bytes, Point& point) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()),
                          std::ssize(bytes), &point);
}

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Whether some further bytes would make these one character.
bool can_be_completed(std::string_view start) {
  Point point = 0;
  return read_first(std::string(start) + "\x80\x80", point) > std::ssize(start);
}

int combining_class(Point point) { return utf8proc_get_property(point)->combining_class; }

/// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(std::vector<Point>& points) {
  for (auto first = points.begin(); first != points.end();) {
    const auto last =
        std::find_if(first, points.end(), [](Point point) { return combining_class(point) == 0; });
    if (last - first > 1) {
      std::multimap<int, Point> ordered;
      for (auto mark = first; mark != last; ++mark) ordered.emplace(combining_class(*mark), *mark);
      for (const auto& mark : ordered) *first++ = mark.second;
    }
    first = last == points.end() ? last : last + 1;
  }
}

}  // namespace

std::size_t valid_length(std::string_view bytes) {
  std::size_t length = 0;
  for (Point point = 0; length < bytes.size();) {
    const utf8proc_ssize_t step = read_first(bytes.substr(length), point);
    if (step < 0) break;
    length += step;
  }
  return length;
}

std::string made_valid(std::string_view bytes) {
  std::string text;
  while (true) {
    const std::size_t valid = valid_length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    // The start of a character that is cut off counts as one.
    std::size_t broken = 1;
    while (broken < bytes.size() && can_be_completed(bytes.substr(0, broken + 1))) ++broken;
    text += replacement_character;
    bytes.remove_prefix(broken);
  }
}

char32_t take_first(std::string_view& text) {
  Point point = 0;
  text.remove_prefix(read_first(text, point));
  return point;
}

char32_t take_last(std::string_view& text) {
  std::size_t start = text.size() - 1;
  while (is_continuation(text[start])) --start;
  std::string_view last = text.substr(start);
  text = text.substr(0, start);
  return take_first(last);
}

void append(std::string& text, char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes = {};
  const utf8proc_ssize_t length = utf8proc_encode_char(static_cast<Point>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

bool is_space(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Point>(character));
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string_view without_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_first(rest));) text = rest;
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_last(rest));) text = rest;
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lowered;
  while (!text.empty()) {
    const char32_t character = take_first(text);
    append(lowered, utf8proc_tolower(static_cast<Point>(character)));
    if (character == U'\u0130') append(lowered, U'\u0307');  // İ alone becomes two characters.
  }
  return lowered;
}

std::string normalize(std::string_view text, NormalForm form) {
  const bool is_compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto decomposition =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<Point> points;
  for (std::array<Point, 32> parts = {}; !text.empty();) {
    const utf8proc_ssize_t count = utf8proc_decompose_char(
        static_cast<Point>(take_first(text)), parts.data(), parts.size(), decomposition, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }
  order_marks(points);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) {
    constexpr auto composition = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    points.resize(utf8proc_normalize_utf32(points.data(), std::ssize(points), composition));
  }
  std::string normal;
  for (const Point point : points) append(normal, point);
  return normal;
}

const std::array<char32_t, 256>& byte_alphabet() {
  static constexpr std::array<char32_t, 256> alphabet = [] {
    std::array<char32_t, 256> letters = {};
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = is_printable ? byte : spare++;
    }
    return letters;
  }();
  return alphabet;
}

}  // namespace weft::models
