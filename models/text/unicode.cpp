#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

namespace weft::models {
namespace {

using Point = utf8proc_int32_t;

/// The length of the first character, or a negative number if that is broken.
utf8proc_ssize_t read_first(std::string_view bytes, Point& point) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()),
                          std::ssize(bytes), &point);
}

/// Whether some further bytes would make these one character.
bool can_be_completed(std::string_view start) {
  Point point = 0;
  // Which second bytes are allowed depends on the first.
  return read_first(std::string(start) + "\x80\x80\x80", point) > std::ssize(start) ||
         read_first(std::string(start) + "\xa0\x80\x80", point) > std::ssize(start);
}

int combining_class(Point point) { return utf8proc_get_property(point)->combining_class; }

/// A character on its way to a normal form.
struct NormalPoint {
  Point point;
  int combining_class;
  std::uint32_t replaced;  // Characters of the text.
};

/// Each run of marks gets its canonical order. utf8proc's own ordering takes quadratic time.
void order_marks(std::vector<NormalPoint>& points) {
  const auto is_starter = [](const NormalPoint& each) { return each.combining_class == 0; };
  for (auto first = points.begin(); first != points.end();) {
    const auto last = std::find_if(first, points.end(), is_starter);
    if (last - first > 1) {
      std::multimap<int, NormalPoint> ordered;
      for (auto mark = first; mark != last; ++mark) ordered.emplace(mark->combining_class, *mark);
      for (const auto& mark : ordered) *first++ = mark.second;
    }
    first = last == points.end() ? last : last + 1;
  }
}

std::optional<Point> composite_of(Point starter, Point next) {
  constexpr auto composition = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::array pair = {starter, next};
  // Some versions of utf8proc swallow U+11A7 after a Hangul syllable, which leaves that as it is.
  if (utf8proc_normalize_utf32(pair.data(), 2, composition) != 1 || pair[0] == starter) return {};
  return pair[0];
}

/// Canonical composition, a pair at a time, since utf8proc does not tell which characters it joins.
void compose(std::vector<NormalPoint>& points) {
  std::size_t kept = 0;
  NormalPoint* starter = nullptr;
  for (const NormalPoint next : points) {
    const bool reaches = starter && (starter == &points[kept - 1] ||
                                     points[kept - 1].combining_class < next.combining_class);
    if (const auto composite = reaches ? composite_of(starter->point, next.point) : std::nullopt) {
      starter->point = *composite;
      starter->replaced += next.replaced;
      continue;
    }
    if (next.combining_class == 0) starter = &points[kept];
    points[kept++] = next;
  }
  points.resize(kept);
}

std::vector<NormalPoint> normal_points(std::string_view text, NormalForm form) {
  const bool is_compatible = form == NormalForm::nfkc || form == NormalForm::nfkd;
  const auto decomposition =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<NormalPoint> points;
  points.reserve(text.size());
  for (std::array<Point, 32> parts = {}; !text.empty();) {
    const utf8proc_ssize_t count = utf8proc_decompose_char(
        static_cast<Point>(take_first(text)), parts.data(), parts.size(), decomposition, nullptr);
    for (utf8proc_ssize_t i = 0; i < count; ++i)
      points.push_back({parts[i], combining_class(parts[i]), i == 0 ? 1U : 0U});
  }
  order_marks(points);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) compose(points);
  return points;
}

}  // namespace

std::size_t valid_length(std::string_view bytes) {
  std::size_t length = 0;
  for (Point point = 0; length < bytes.size();) {
    const utf8proc_ssize_t step =
        is_ascii(bytes[length]) ? 1 : read_first(bytes.substr(length), point);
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

std::size_t unfinished_length(std::string_view bytes) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(bytes.size(), 3); ++length) {
    const std::string_view end = bytes.substr(bytes.size() - length);
    if (!is_continuation(end[0])) return !is_ascii(end[0]) && can_be_completed(end) ? length : 0;
  }
  return 0;
}

char32_t take_first(std::string_view& text) {
  Point point = static_cast<unsigned char>(text[0]);
  text.remove_prefix(is_ascii(text[0]) ? 1 : read_first(text, point));
  return point;
}

char32_t take_last(std::string_view& text) {
  std::size_t start = text.size() - 1;
  while (is_continuation(text[start])) --start;
  std::string_view last = text.substr(start);
  text = text.substr(0, start);
  return take_first(last);
}

std::string_view take_grapheme(std::string_view& text) {
  const std::string_view whole = text;
  auto last = static_cast<Point>(take_first(text));
  Point state = 0;
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const auto next = static_cast<Point>(take_first(rest));
    const bool is_plain = last < 0x80 && next < 0x80 && last != '\r';
    if (is_plain || utf8proc_grapheme_break_stateful(last, next, &state)) break;
    last = next;
  }
  return whole.substr(0, whole.size() - text.size());
}

void append(std::string& text, char32_t character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  std::array<utf8proc_uint8_t, 4> bytes = {};
  const utf8proc_ssize_t length = utf8proc_encode_char(static_cast<Point>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

bool is_space(char32_t character) {
  if (character < 0x80) return character == ' ' || (character >= '\t' && character <= '\r');
  const utf8proc_category_t category = utf8proc_category(static_cast<Point>(character));
  return character == 0x85 ||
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

void append_lower_case(std::string& text, char32_t character) {
  if (character < 0x80)
    return append(text, character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
  append(text, utf8proc_tolower(static_cast<Point>(character)));
  if (character == U'\u0130') append(text, U'\u0307');  // İ alone becomes two characters.
}

std::string lower_case(std::string_view text) {
  std::string lowered;
  lowered.reserve(text.size());
  while (!text.empty()) append_lower_case(lowered, take_first(text));
  return lowered;
}

std::string normalize(std::string_view text, NormalForm form,
                      std::vector<std::uint32_t>* replaced) {
  std::string normal;
  normal.reserve(text.size());
  const auto keep = [&](std::string_view ascii) {
    normal += ascii;
    if (replaced) replaced->insert(replaced->end(), ascii.size(), 1);
  };
  // ASCII is normal in every form, and combines with nothing before it. So only runs of other
  // characters need work, each with the one before it.
  while (true) {
    const auto first = std::ranges::find_if_not(text, is_ascii);
    if (first == text.end()) break;
    const std::size_t start = std::max<std::size_t>(first - text.begin(), 1) - 1;
    const std::size_t end = std::find_if(first, text.end(), is_ascii) - text.begin();
    keep(text.substr(0, start));
    for (const NormalPoint& each : normal_points(text.substr(start, end - start), form)) {
      append(normal, each.point);
      if (replaced) replaced->push_back(each.replaced);
    }
    text.remove_prefix(end);
  }
  keep(text);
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
