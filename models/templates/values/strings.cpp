#include "templates/values/strings.h"

#include <algorithm>

#include "templates/values/characters.h"

namespace weft::models::jinja {
namespace {

/// A search can take the product of the two lengths. So it looks for a head of this length, and
/// pays for each comparison of the whole.
constexpr std::size_t searched_head_bytes = 16;

/// Searching and counting characters go byte by byte, and so are slower than copying.
void spend_on_scan(std::size_t bytes) { spend(1 + bytes / 16); }

bool matches_at(std::string_view text, std::size_t offset, std::string_view part) {
  spend_on_bytes(part.size());
  return text.substr(offset).starts_with(part);
}

/// How many bytes at that side belong to characters that `accepts`.
template <class Predicate>
std::size_t span_of(std::string_view text, Side side, Predicate accepts) {
  std::string_view kept = text;
  for (std::string_view rest = text; !rest.empty(); kept = rest) {
    spend(1);
    if (!accepts(side == Side::left ? take_first(rest) : take_last(rest))) break;
  }
  return text.size() - kept.size();
}

Value take_bytes(Value& string, std::size_t count, Side side) {
  const std::size_t size = string.size();
  Value taken = side == Side::left ? string.slice(0, count) : string.slice(size - count, size);
  string = side == Side::left ? string.slice(count, size) : string.slice(0, size - count);
  return taken;
}

Values split_at_whitespace(Value rest, std::int64_t limit, Side side) {
  const auto is_visible = [](char32_t character) { return !is_whitespace(character); };
  Values parts;
  while ((rest = stripped(rest, {}, side)).size() > 0) {
    const bool is_last = std::ssize(parts) == limit;
    parts.push_back(
        take_bytes(rest, is_last ? rest.size() : span_of(rest.view(), side, is_visible), side));
  }
  return parts;
}

Values split_at_text(Value rest, std::string_view separator, std::int64_t limit, Side side) {
  if (separator.empty()) refuse("cannot split at an empty separator");
  Values parts;
  while (std::ssize(parts) != limit) {
    const std::size_t at =
        side == Side::left ? find_first(rest.view(), separator) : find_last(rest.view(), separator);
    if (at == not_found) break;
    parts.push_back(
        take_bytes(rest, side == Side::left ? at : rest.size() - at - separator.size(), side));
    take_bytes(rest, separator.size(), side);
  }
  parts.push_back(std::move(rest));
  return parts;
}

}  // namespace

std::size_t count_characters(const Value& string) {
  if (string.is_all_ascii()) return string.size();
  const std::string_view bytes = string.view();
  spend_on_scan(bytes.size());
  return bytes.size() - std::count_if(bytes.begin(), bytes.end(), is_continuation);
}

std::size_t offset_of(const Value& string, std::size_t index) {
  if (string.is_all_ascii()) return std::min(index, string.size());
  const std::string_view bytes = string.view();
  std::size_t offset = 0;
  while (offset < bytes.size() && (is_continuation(bytes[offset]) || index-- > 0)) ++offset;
  spend_on_scan(offset);
  return offset;
}

std::size_t find_first(std::string_view text, std::string_view part, std::size_t from) {
  const std::string_view head = part.substr(0, searched_head_bytes);
  std::size_t at = text.find(head, from);
  while (at != not_found && !matches_at(text, at, part)) at = text.find(head, at + 1);
  spend_on_scan(std::min(at, text.size()) - std::min(from, text.size()));
  return at;
}

std::size_t find_last(std::string_view text, std::string_view part) {
  const std::string_view head = part.substr(0, searched_head_bytes);
  std::size_t at = text.rfind(head);
  while (at != not_found && !matches_at(text, at, part))
    at = at == 0 ? not_found : text.rfind(head, at - 1);
  spend_on_scan(at == not_found ? text.size() : text.size() - at);
  return at;
}

Value stripped(const Value& string, const Value& characters, Side side) {
  const bool strips_whitespace = characters.is(Kind::none);
  const std::string_view set = strips_whitespace ? "" : characters.view();
  const auto is_stripped = [&](char32_t character) {
    if (strips_whitespace) return is_whitespace(character);
    std::string bytes;
    append(bytes, character);
    return find_first(set, bytes) != not_found;
  };
  Value rest = string;
  for (const Side end : {Side::left, Side::right}) {
    if (side == end || side == Side::both)
      take_bytes(rest, span_of(rest.view(), end, is_stripped), end);
  }
  return rest;
}

Value split_at(const Value& string, const Value& separator, std::int64_t limit, Side side) {
  Values parts = separator.is(Kind::none) ? split_at_whitespace(string, limit, side)
                                          : split_at_text(string, separator.view(), limit, side);
  if (side == Side::right) std::reverse(parts.begin(), parts.end());
  return Value::list(std::move(parts));
}

Value split_lines(const Value& string, bool keeps_ends) {
  const auto is_in_line = [](char32_t character) { return !is_line_break(character); };
  Values lines;
  for (Value rest = string; !rest.view().empty();) {
    const std::size_t length = span_of(rest.view(), Side::left, is_in_line);
    std::string_view after = rest.view().substr(length);
    if (after.starts_with("\r\n")) after.remove_prefix(1);
    if (!after.empty()) take_first(after);
    const Value line = take_bytes(rest, rest.size() - after.size(), Side::left);
    lines.push_back(keeps_ends ? line : line.slice(0, length));
  }
  return Value::list(std::move(lines));
}

Value replaced(const Value& string, const Value& old, const Value& replacement,
               std::int64_t limit) {
  const std::string_view bytes = string.view();
  if (!replacement.is(Kind::string)) replacement.refuse_as("a string");
  Text text;
  std::size_t copied = 0;
  std::size_t from = 0;
  for (std::int64_t count = 0; count != limit && from <= bytes.size(); ++count) {
    const std::size_t at = find_first(bytes, old.view(), from);
    if (at == not_found) break;
    text.append(string.slice(copied, at));
    text.append(replacement);
    copied = at + old.size();
    // An empty string is found before each character, and at the end.
    from = std::max(copied, at + 1);
    while (from < bytes.size() && is_continuation(bytes[from])) ++from;
  }
  if (from == 0) return string;
  text.append(string.slice(copied, bytes.size()));
  return Value::string(std::move(text)).with(string.flavor());
}

Value padded(const Value& string, std::int64_t width, const Value& fill, Side side) {
  if (count_characters(fill) != 1) refuse("the padding must be one character");
  const auto length = static_cast<std::int64_t>(count_characters(string));
  if (width <= length) return string;
  const std::int64_t missing = width - length;
  // Python's `center` puts an odd one on the left only if the width is odd too.
  const std::int64_t centered = missing / 2 + (missing & width & 1);
  const std::int64_t left = side == Side::both ? centered : side == Side::left ? missing : 0;
  Text text;
  text.append_repeated(fill, left);
  text.append(string);
  text.append_repeated(fill, missing - left);
  return Value::string(std::move(text)).with(string.flavor());
}

}  // namespace weft::models::jinja
