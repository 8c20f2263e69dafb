// The filters of strings, numbers and single values.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "templates/builtins/builtins.h"
#include "templates/builtins/formatting.h"
#include "templates/builtins/lookup.h"
#include "templates/builtins/operators.h"
#include "templates/values/characters.h"
#include "templates/values/iteration.h"
#include "templates/values/numbers.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

Value default_filter(const Call& call) {
  const bool is_missing = call.flag(1) ? !call.self.is_true() : call.self.is(Kind::undefined);
  return is_missing ? call.string(0, "") : call.self;
}

Value attr_filter(const Call& call) {
  call.self.require_defined();
  return own_attribute(call.self, call[0]).value_or(Value::undefined(call[0]));
}

/// A string stands for itself, and a number for that many spaces.
Value indentation_of(const Value& width) {
  return width.is(Kind::string) ? width : operate(Operator::multiply, Value::string(" "), width);
}

/// This is transformers' own, which unlike Jinja's neither sorts keys nor escapes HTML.
Value tojson_filter(const Call& call) {
  JsonStyle style;
  style.ensure_ascii = call.flag(0);
  style.sort_keys = call.flag(3);
  if (!call[1].is(Kind::none)) style.indent = indentation_of(call[1]);
  if (call[2].is(Kind::none)) {
    style.item_separator = Value::string(style.indent.is(Kind::none) ? ", " : ",");
    style.key_separator = Value::string(": ");
  } else {
    const Value separators = listed(call[2]);
    if (separators.size() != 2) refuse("'tojson' needs two separators");
    style.item_separator = separators[0];
    style.key_separator = separators[1];
  }
  return as_json(call.self, style);
}

template <Case wanted>
Value case_filter(const Call& call) {
  return in_case(printed(call.self), wanted);
}

Value trim_filter(const Call& call) { return stripped(printed(call.self), call[0], Side::both); }

Value replace_filter(const Call& call) {
  return replaced(printed(call.self), printed(call[0]), printed(call[1]), call.integer(2, -1))
      .with(Flavor::ordinary);
}

Value center_filter(const Call& call) {
  return padded(printed(call.self), call.integer(0, 80), Value::string(" "), Side::both);
}

Value indent_filter(const Call& call) {
  const Value indentation = indentation_of(call.has(0) ? call[0] : Value::integer(4));
  const Value lines = split_lines(operate(Operator::add, call.self, Value::string("\n")), false);
  Text text;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.begin();
    if (!is_first) text.append("\n");
    if (is_first ? call.flag(1) : call.flag(2) || line.size() > 0) text.append(indentation);
    text.append(line);
  }
  return Value::string(std::move(text)).with(call.self.flavor());
}

Value truncate_filter(const Call& call) {
  const std::int64_t limit = call.integer(0, 255);
  const Value end = call.string(2, "...");
  if (limit < length_of(end)) refuse("'truncate' needs a length of at least {}", length_of(end));
  if (length_of(call.self) <= checked_sum(limit, call.integer(3, 5))) return call.self;
  Value kept = slice_of(call.self, {}, Value::integer(limit - length_of(end)), {});
  if (!call.flag(1)) kept = kept.slice(0, std::min(find_last(kept.view(), " "), kept.size()));
  return operate(Operator::add, kept, end);
}

Value wordcount_filter(const Call& call) {
  const Value string = printed(call.self);
  spend(string.size());
  std::int64_t count = 0;
  bool is_in_word = false;
  for (std::string_view rest = string.view(); !rest.empty();) {
    const bool was_in_word = std::exchange(is_in_word, is_word_character(take_first(rest)));
    if (is_in_word && !was_in_word) ++count;
  }
  return Value::integer(count);
}

Value format_filter(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  if (!positional.empty() && keywords.size() > 0)
    refuse("'format' takes positional or keyword arguments, but not both");
  return format_with_percents(printed(call.self), keywords.size() > 0
                                                      ? Value::dict(keywords)
                                                      : Value::sequence(Kind::tuple, positional));
}

std::optional<double> converted_to_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.as_real();
  return value.is(Kind::string) ? parse_real(value.view()) : std::nullopt;
}

Value float_filter(const Call& call) {
  if (const std::optional<double> number = converted_to_real(call.self))
    return Value::real(*number);
  return call.has(0) ? call[0] : Value::real(0);
}

Value int_filter(const Call& call) {
  if (call.self.is_integral()) return Value::integer(call.self.as_integer());
  if (call.self.is(Kind::string)) {
    if (const auto whole = parse_integer(call.self.view(), call.integer(1, 10)))
      return Value::integer(*whole);
  }
  const std::optional<double> number = converted_to_real(call.self);
  if (number && std::isfinite(*number)) return Value::integer(truncated(*number));
  return call.has(0) ? call[0] : Value::integer(0);
}

Value abs_filter(const Call& call) {
  return with_sign(call.self, std::signbit(call.self.as_real()) ? -1 : 1);
}

Value round_filter(const Call& call) {
  const double number = call.self.as_real();
  const std::int64_t digits = std::clamp<std::int64_t>(call.integer(0, 0), -308, 308);
  const double scale = std::pow(10.0, static_cast<double>(std::abs(digits)));
  const Value method = call.string(1, "common");
  if (method.view() == "ceil" || method.view() == "floor") {
    const double factor = digits < 0 ? 1 / scale : scale;
    const double whole =
        method.view() == "ceil" ? std::ceil(number * factor) : std::floor(number * factor);
    return Value::real(whole == 0 ? 0 : whole / factor);
  }
  if (method.view() != "common") refuse("'round' has no method '{:.200}'", method.view());
  if (call.self.is_integral() && digits >= 0) return Value::integer(call.self.as_integer());
  // Scaling by a power of ten would round too, so the exact decimal digits decide.
  const double rounded = digits >= 0
                             ? parse_real(fmt::format("{:.{}f}", number, digits)).value_or(number)
                             : std::nearbyint(number / scale) * scale;
  return call.self.is_integral() ? Value::integer(truncated(rounded)) : Value::real(rounded);
}

Value escape_filter(const Call& call) { return escaped(call.self); }

Value forceescape_filter(const Call& call) {
  return escaped(printed(call.self).with(Flavor::ordinary));
}

constexpr Builtin scalar_filters[] = {
    {"default", 0, {"default_value", "boolean"}, default_filter},
    {"d", 0, {"default_value", "boolean"}, default_filter},
    {"attr", 1, {"name"}, attr_filter},
    {"tojson", 0, {"ensure_ascii", "indent", "separators", "sort_keys"}, tojson_filter},
    {"string", 0, {}, [](const Call& call) { return printed(call.self); }},
    {"safe", 0, {}, [](const Call& call) { return printed(call.self).with(Flavor::markup); }},
    {"escape", 0, {}, escape_filter},
    {"e", 0, {}, escape_filter},
    {"forceescape", 0, {}, forceescape_filter},
    {"lower", 0, {}, case_filter<Case::lower>},
    {"upper", 0, {}, case_filter<Case::upper>},
    {"capitalize", 0, {}, case_filter<Case::capitalized>},
    {"title", 0, {}, case_filter<Case::jinja_title>},
    {"trim", 0, {"chars"}, trim_filter},
    {"replace", 2, {"old", "new", "count"}, replace_filter},
    {"center", 0, {"width"}, center_filter},
    {"indent", 0, {"width", "first", "blank"}, indent_filter},
    {"truncate", 0, {"length", "killwords", "end", "leeway"}, truncate_filter},
    {"wordcount", 0, {}, wordcount_filter},
    {"format", Builtin::variadic, {}, format_filter},
    {"int", 0, {"default", "base"}, int_filter},
    {"float", 0, {"default"}, float_filter},
    {"abs", 0, {}, abs_filter},
    {"round", 0, {"precision", "method"}, round_filter},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace weft::models::jinja
