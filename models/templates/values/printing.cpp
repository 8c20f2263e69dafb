#include "templates/values/printing.h"

#include <fmt/core.h>

#include <cmath>

#include "templates/values/characters.h"
#include "templates/values/iteration.h"
#include "templates/values/numbers.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// Writes the backslash escape for `character` if it is in `special`, whose escapes are `letters`.
bool append_escape(std::string& out, char32_t character, std::string_view special,
                   std::string_view letters) {
  const std::size_t index =
      character < 0x80 ? special.find(static_cast<char>(character)) : not_found;
  if (index != not_found) out += {'\\', letters[index]};
  return index != not_found;
}

class ReprWriter {
 public:
  Text text;

  void write(const Value& value) {
    spend(1);
    if (value.is(Kind::dict)) return write_entries(value.as_dict());
    if (value.is(Kind::name_space)) return write_namespace(value.as<Namespace>());
    if (value.is_sequence() && !value.is(Kind::range)) return write_items(value);
    if (value.is(Kind::string)) return write_string(value);
    write_scalar(value);
  }

 private:
  void write_scalar(const Value& value) {
    switch (value.kind()) {
      case Kind::none:
        return text.append("None");
      case Kind::undefined:
        return text.append("Undefined");
      case Kind::boolean:
        return text.append(value.is_true() ? "True" : "False");
      case Kind::integer:
        return text.append(std::to_string(value.as_integer()));
      case Kind::real:
        return text.append(real_as_text(value.as_real()));
      case Kind::range:
        return write_range(value);
      default:
        return text.append(fmt::format("<{}>", value.description()));
    }
  }

  /// A range keeps only its items, so this is the shortest call that gives them.
  void write_range(const Value& range) {
    if (range.size() == 0) return text.append("range(0, 0)");
    const std::int64_t first = range[0].as_integer();
    const std::int64_t step =
        range.size() > 1 ? checked_difference(range[1].as_integer(), first) : 1;
    const std::int64_t stop = checked_sum(range[range.size() - 1].as_integer(), step > 0 ? 1 : -1);
    text.append(step == 1 ? fmt::format("range({}, {})", first, stop)
                          : fmt::format("range({}, {}, {})", first, stop, step));
  }

  void write_string(const Value& string) {
    const std::string_view bytes = string.view();
    const bool is_double = bytes.find('\'') != not_found && bytes.find('"') == not_found;
    const std::string_view quote = is_double ? "\"" : "'";
    if (string.is_markup()) text.append("Markup(");
    text.append(quote);
    append_mapped(text, string, [&](std::string& out, char32_t character, std::string_view) {
      if (append_escape(out, character, quote, quote)) return;
      if (append_escape(out, character, "\\\n\r\t", "\\nrt")) return;
      if (is_printable(character)) return append(out, character);
      out += numeric_escape(character);
    });
    text.append(quote);
    if (string.is_markup()) text.append(")");
  }

  void write_items(const Value& items) {
    if (items.is(Kind::view)) {
      text.append(items.flavor() == Flavor::keys     ? "dict_keys("
                  : items.flavor() == Flavor::values ? "dict_values("
                                                     : "dict_items(");
    }
    text.append(items.is(Kind::tuple) ? "(" : "[");
    for (const Value& item : items) {
      if (&item != items.begin()) text.append(", ");
      write_part(item);
    }
    if (items.is(Kind::tuple)) return text.append(items.size() == 1 ? ",)" : ")");
    text.append(items.is(Kind::view) ? "])" : "]");
  }

  void write_entries(const Dict& dict) {
    text.append("{");
    for (const Dict::Entry& entry : dict) {
      if (&entry != dict.begin()) text.append(", ");
      write_part(entry.key);
      text.append(": ");
      write_part(entry.value);
    }
    text.append("}");
  }

  void write_namespace(const Namespace& name_space) {
    text.append("<Namespace ");
    write_entries(name_space.attributes);
    text.append(">");
  }

  /// Through namespaces, a value can contain itself.
  void write_part(const Value& part) {
    if (++depth_ > Value::max_depth)
      refuse("a printed value nests more than {} deep", Value::max_depth);
    write(part);
    --depth_;
  }

  int depth_ = 0;
};

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  Text text;

  void write(const Value& value, std::size_t level) {
    spend(1);
    if (value.is(Kind::string)) return write_string(value);
    if (value.is(Kind::list) || value.is(Kind::tuple)) return write_items(value, false, level);
    if (!value.is(Kind::dict)) return text.append(scalar(value));
    const Value items = view_of(value, Flavor::items);
    write_items(style_.sort_keys ? sorted_by(items, view_of(value, Flavor::keys), false) : items,
                true, level);
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (value.is(Kind::integer)) return std::to_string(value.as_integer());
    if (!value.is(Kind::real)) value.refuse_as("a value that JSON can hold");
    const double number = value.as_real();
    if (std::isfinite(number)) return real_as_text(number);
    return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  }

  void write_string(const Value& string) {
    text.append("\"");
    append_mapped(text, string, [&](std::string& out, char32_t character, std::string_view) {
      if (append_escape(out, character, "\"\\\n\r\t\b\f", "\"\\nrtbf")) return;
      if (character >= ' ' && (character <= '~' || !style_.ensure_ascii))
        return append(out, character);
      std::uint32_t unit = character;
      if (unit > 0xffff) {  // UTF-16's surrogate pair.
        out += fmt::format("\\u{:04x}", 0xd800 + ((unit - 0x10000) >> 10));
        unit = 0xdc00 + (unit & 0x3ff);
      }
      out += fmt::format("\\u{:04x}", unit);
    });
    text.append("\"");
  }

  void write_key(const Value& key) {
    write_string(key.is(Kind::string) ? key : Value::string(scalar(key)));
    text.append(style_.key_separator);
  }

  void write_items(const Value& items, bool is_object, std::size_t level) {
    text.append(is_object ? "{" : "[");
    for (const Value& item : items) {
      if (&item != items.begin()) text.append(style_.item_separator);
      start_line(level + 1);
      if (is_object) write_key(item[0]);
      write(is_object ? item[1] : item, level + 1);
    }
    if (items.size() > 0) start_line(level);
    text.append(is_object ? "}" : "]");
  }

  void start_line(std::size_t level) {
    if (style_.indent.is(Kind::none)) return;
    text.append("\n");
    text.append_repeated(style_.indent, level);
  }

  const JsonStyle& style_;
};

}  // namespace

Value printed(const Value& value) {
  if (value.is(Kind::string)) return value;
  return value.is(Kind::undefined) ? Value::string("") : represented(value);
}

Value represented(const Value& value) {
  ReprWriter writer;
  writer.write(value);
  return Value::string(std::move(writer.text));
}

Value escaped(const Value& value) {
  if (value.is_markup()) return value;
  Text text;
  append_mapped(text, printed(value), [](std::string& out, char32_t character, std::string_view) {
    switch (character) {
      case '&':
        out += "&amp;";
        break;
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '"':
        out += "&#34;";
        break;
      case '\'':
        out += "&#39;";
        break;
      default:
        append(out, character);
    }
  });
  return Value::string(std::move(text)).with(Flavor::markup);
}

std::string numeric_escape(char32_t character) {
  const std::uint32_t number = character;
  if (number <= 0xff) return fmt::format("\\x{:02x}", number);
  return number <= 0xffff ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

Value as_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value, 0);
  return Value::string(std::move(writer.text));
}

}  // namespace weft::models::jinja
