// The methods of strings, dicts, sequences and `loop`.

#include <algorithm>

#include "templates/builtins/builtins.h"
#include "templates/builtins/formatting.h"
#include "templates/builtins/lookup.h"
#include "templates/values/characters.h"
#include "templates/values/iteration.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// The part of the string that a method's `start` and `end` leave, and the index at which it
/// starts.
struct SearchWindow {
  explicit SearchWindow(const Call& call) : string(call.self) {
    if (!call.has(1) && !call.has(2)) return;
    const std::int64_t length = length_of(string);
    start = call.integer(1, 0);
    if (start < 0) start = std::max<std::int64_t>(start + length, 0);
    const std::int64_t end = call.integer(2, length);
    is_valid = start <= std::clamp<std::int64_t>(end < 0 ? end + length : end, 0, length);
    string = slice_of(string, call[1], call[2], {});
  }

  Value string;
  std::int64_t start = 0;
  /// If `start` is past `end`, not even an empty string is found.
  bool is_valid = true;
};

template <Side side, bool is_required>
Value search_method(const Call& call) {
  const SearchWindow window(call);
  const std::size_t at = side == Side::left ? find_first(window.string.view(), call[0].view())
                                            : find_last(window.string.view(), call[0].view());
  if (window.is_valid && at != not_found)
    return Value::integer(window.start + length_of(window.string.slice(0, at)));
  if (is_required) refuse("'{:.200}' is not in the string", call[0].view());
  return Value::integer(-1);
}

Value count_method(const Call& call) {
  const SearchWindow window(call);
  const bool is_empty = call[0].view().empty();
  if (!window.is_valid) return Value::integer(0);
  if (is_empty) return Value::integer(length_of(window.string) + 1);
  return Value::integer(length_of(split_at(window.string, call[0], -1, Side::left)) - 1);
}

bool has_affix(const Value& string, const Value& affix, Side side) {
  spend_on_bytes(affix.view().size());
  return side == Side::left ? string.view().starts_with(affix.view())
                            : string.view().ends_with(affix.view());
}

template <Side side>
Value affix_method(const Call& call) {
  const SearchWindow window(call);
  const auto matches = [&](const Value& affix) { return has_affix(window.string, affix, side); };
  const bool is_found = call[0].is(Kind::tuple)
                            ? std::any_of(call[0].begin(), call[0].end(), matches)
                            : matches(call[0]);
  return Value::boolean(window.is_valid && is_found);
}

template <Side side>
Value remove_affix_method(const Call& call) {
  const std::size_t size = call.self.size();
  const std::size_t cut = has_affix(call.self, call[0], side) ? call[0].size() : 0;
  return side == Side::left ? call.self.slice(cut, size) : call.self.slice(0, size - cut);
}

template <Side side>
Value strip_method(const Call& call) {
  return stripped(call.self, call[0], side);
}

template <Side side>
Value split_method(const Call& call) {
  return split_at(call.self, call[0], call.integer(1, -1), side);
}

template <Side side>
Value partition_method(const Call& call) {
  if (!call[0].is(Kind::string)) call[0].refuse_as("a string");
  const Value& whole = call.self;
  const Value parts = split_at(whole, call[0], 1, side);
  const bool is_found = parts.size() == 2;
  const std::size_t start = is_found || side == Side::left ? parts[0].size() : 0;
  const std::size_t end = start + (is_found ? call[0].size() : 0);
  return Value::sequence(Kind::tuple, {whole.slice(0, start), whole.slice(start, end),
                                       whole.slice(end, whole.size())});
}

template <Side side>
Value pad_method(const Call& call) {
  return padded(call.self, call[0].as_integer(), call.string(1, " "), side);
}

Value zfill_method(const Call& call) {
  const Value& whole = call.self;
  const int sign = whole.view().starts_with('-') || whole.view().starts_with('+') ? 1 : 0;
  const std::int64_t width = std::max<std::int64_t>(call[0].as_integer(), 0) - sign;
  return whole.slice(0, sign).followed_by(
      padded(whole.slice(sign, whole.size()), width, Value::string("0"), Side::left));
}

template <Case wanted>
Value case_method(const Call& call) {
  return in_case(call.self, wanted);
}

template <Case wanted>
Value is_case_method(const Call& call) {
  return Value::boolean(has_case(call.self, wanted));
}

bool is_below_128(char32_t character) { return character < 128; }

template <bool (*accepts)(char32_t), bool accepts_empty = false>
Value is_all_method(const Call& call) {
  for (std::string_view rest = call.self.view(); !rest.empty(); spend(1)) {
    if (!accepts(take_first(rest))) return Value::boolean(false);
  }
  return Value::boolean(accepts_empty || call.self.size() > 0);
}

Value join_method(const Call& call) {
  const Value items = listed(call[0]);
  Text text;
  for (const Value& item : items) {
    if (&item != items.begin()) text.append(call.self);
    text.append(call.self.is_markup() ? escaped(item) : item);
  }
  return Value::string(std::move(text)).with(call.self.flavor());
}

Value replace_method(const Call& call) {
  return replaced(call.self, call[0], call.self.is_markup() ? escaped(call[1]) : call[1],
                  call.integer(2, -1));
}

Value format_map_method(const Call& call) {
  Arguments arguments;
  arguments.keywords = call[0].as_dict();
  return format_with_braces(call.self, arguments);
}

constexpr Builtin string_methods[] = {
    {"split", 0, {"sep", "maxsplit"}, split_method<Side::left>},
    {"rsplit", 0, {"sep", "maxsplit"}, split_method<Side::right>},
    {"splitlines",
     0,
     {"keepends"},
     [](const Call& call) { return split_lines(call.self, call.flag(0)); }},
    {"partition", 1, {"sep"}, partition_method<Side::left>},
    {"rpartition", 1, {"sep"}, partition_method<Side::right>},
    {"strip", 0, {"chars"}, strip_method<Side::both>},
    {"lstrip", 0, {"chars"}, strip_method<Side::left>},
    {"rstrip", 0, {"chars"}, strip_method<Side::right>},
    {"startswith", 1, {"prefix", "start", "end"}, affix_method<Side::left>},
    {"endswith", 1, {"suffix", "start", "end"}, affix_method<Side::right>},
    {"removeprefix", 1, {"prefix"}, remove_affix_method<Side::left>},
    {"removesuffix", 1, {"suffix"}, remove_affix_method<Side::right>},
    {"find", 1, {"sub", "start", "end"}, search_method<Side::left, false>},
    {"rfind", 1, {"sub", "start", "end"}, search_method<Side::right, false>},
    {"index", 1, {"sub", "start", "end"}, search_method<Side::left, true>},
    {"rindex", 1, {"sub", "start", "end"}, search_method<Side::right, true>},
    {"count", 1, {"sub", "start", "end"}, count_method},
    {"replace", 2, {"old", "new", "count"}, replace_method},
    {"join", 1, {"iterable"}, join_method},
    {"format",
     Builtin::variadic,
     {},
     [](const Call& call) { return format_with_braces(call.self, call.arguments); }},
    {"format_map", 1, {"mapping"}, format_map_method},
    {"ljust", 1, {"width", "fillchar"}, pad_method<Side::right>},
    {"rjust", 1, {"width", "fillchar"}, pad_method<Side::left>},
    {"center", 1, {"width", "fillchar"}, pad_method<Side::both>},
    {"zfill", 1, {"width"}, zfill_method},
    {"lower", 0, {}, case_method<Case::lower>},
    {"upper", 0, {}, case_method<Case::upper>},
    {"casefold", 0, {}, case_method<Case::folded>},
    {"swapcase", 0, {}, case_method<Case::swapped>},
    {"capitalize", 0, {}, case_method<Case::capitalized>},
    {"title", 0, {}, case_method<Case::title>},
    {"islower", 0, {}, is_case_method<Case::lower>},
    {"isupper", 0, {}, is_case_method<Case::upper>},
    {"istitle", 0, {}, is_case_method<Case::title>},
    {"isspace", 0, {}, is_all_method<is_whitespace>},
    {"isalpha", 0, {}, is_all_method<is_alphabetic>},
    {"isalnum", 0, {}, is_all_method<is_alphanumeric>},
    {"isdecimal", 0, {}, is_all_method<is_decimal>},
    {"isdigit", 0, {}, is_all_method<is_digit_like>},
    {"isnumeric", 0, {}, is_all_method<is_numeric>},
    {"isascii", 0, {}, is_all_method<is_below_128, true>},
    {"isprintable", 0, {}, is_all_method<is_printable, true>},
};

Value get_method(const Call& call) {
  const Value* found = call.self.as_dict().find(call[0]);
  return found != nullptr ? *found : call[1];
}

Value copy_method(const Call& call) { return call.self; }

constexpr Builtin dict_methods[] = {
    {"get", 1, {"key", "default"}, get_method},
    {"items", 0, {}, [](const Call& call) { return view_of(call.self, Flavor::items); }},
    {"keys", 0, {}, [](const Call& call) { return view_of(call.self, Flavor::keys); }},
    {"values", 0, {}, [](const Call& call) { return view_of(call.self, Flavor::values); }},
    {"copy", 0, {}, copy_method},
};

Value index_of_item_method(const Call& call) {
  const Value window = slice_of(call.self, call[1], call[2], {});
  for (const Value& item : window) {
    if (equals(item, call[0])) return Value::integer(&item - call.self.begin());
  }
  refuse("'index' does not find the item");
}

Value count_items_method(const Call& call) {
  return Value::integer(std::count_if(call.self.begin(), call.self.end(),
                                      [&](const Value& item) { return equals(item, call[0]); }));
}

constexpr Builtin sequence_methods[] = {
    {"index", 1, {"value", "start", "stop"}, index_of_item_method},
    {"count", 1, {"value"}, count_items_method},
    {"copy", 0, {}, copy_method},
};

Value cycle_method(const Call& call) {
  const Values& choices = call.arguments.positional;
  if (choices.empty()) refuse("'cycle' needs an argument");
  return choices[call.self.as<Loop>().index() % choices.size()];
}

Value changed_method(const Call& call) {
  const Value watched = Value::list(call.arguments.positional);
  return Value::boolean(!equals(std::exchange(call.self.as<Loop>().watched, watched), watched));
}

constexpr Builtin loop_methods[] = {
    {"cycle", Builtin::variadic, {}, cycle_method},
    {"changed", Builtin::variadic, {}, changed_method},
};

}  // namespace

const Builtin* find_method(Kind kind, std::string_view name) {
  switch (kind) {
    case Kind::string:
      return find_builtin(string_methods, name);
    case Kind::dict:
      return find_builtin(dict_methods, name);
    case Kind::list:
    case Kind::tuple:
    case Kind::range:
      return find_builtin(sequence_methods, name);
    case Kind::loop:
      return find_builtin(loop_methods, name);
    default:
      return nullptr;
  }
}

}  // namespace weft::models::jinja
