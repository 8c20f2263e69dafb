#include "templates/builtins/formatting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "templates/builtins/lookup.h"
#include "templates/values/numbers.h"
#include "templates/values/printing.h"
#include "templates/values/strings.h"

namespace weft::models::jinja {
namespace {

/// A double has no more digits after its point.
constexpr std::int64_t max_float_precision = 1074;

/// How one value is written.
struct FieldFormat {
  Value fill = Value::string(" ");
  char align = 0;  ///< '<', '>', '^', or '=' to pad between the sign and the digits.
  char sign = 0;   ///< What stands before a number that is not negative.
  bool has_base_prefix = false;
  char grouping = 0;
  std::int64_t width = 0;
  std::int64_t precision = -1;
  char type = 0;
};

/// Reads a format string from left to right.
class PatternReader {
 public:
  explicit PatternReader(Value pattern) : pattern_(std::move(pattern)) {}

  std::string_view rest() const { return pattern_.view().substr(position_); }
  bool is_done() const { return position_ == pattern_.size(); }

  Value take(std::size_t bytes) {
    const std::size_t start = position_;
    position_ += std::min(bytes, rest().size());
    spend(position_ - start);
    return pattern_.slice(start, position_).with(Flavor::ordinary);
  }

  Value take_until(std::string_view stops) { return take(rest().find_first_of(stops)); }

  /// The next character if it is one of these, and otherwise 0.
  char accept(std::string_view choices) {
    spend(1);
    if (is_done() || choices.find(rest()[0]) == not_found) return 0;
    return pattern_.view()[position_++];
  }

  char expect(std::string_view choices) {
    const char choice = accept(choices);
    if (choice == 0) refuse_pattern();
    return choice;
  }

  std::int64_t take_number() {
    return parse_integer(take(rest().find_first_not_of("0123456789")).view(), 10).value_or(0);
  }

  [[noreturn]] void refuse_pattern() const {
    refuse("'{:.200}' is no valid format", pattern_.view());
  }

 private:
  Value pattern_;
  std::size_t position_ = 0;
};

std::string integer_digits(std::int64_t number, char type) {
  const auto bits = static_cast<std::uint64_t>(number);
  return fmt::format(fmt::runtime(fmt::format("{{:{}}}", type)), number < 0 ? 0 - bits : bits);
}

std::string real_digits(double magnitude, char type, std::int64_t precision) {
  if (precision > max_float_precision) refuse("a precision of {} is too large", precision);
  spend(std::max<std::int64_t>(precision, 0));
  if (type == 0 && precision < 0) return real_as_text(magnitude);
  if (type == 0) refuse("a float's precision needs a type, as in '.2f'");
  if (type == '%') return real_digits(100 * magnitude, 'f', precision) + '%';
  return fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision < 0 ? 6 : precision, type)),
                     magnitude);
}

Value aligned(const Value& string, const FieldFormat& format, char usual) {
  const char align = format.align == 0 ? usual : format.align;
  if (align != '^')
    return padded(string, format.width, format.fill, align == '<' ? Side::right : Side::left);
  const auto length = static_cast<std::int64_t>(count_characters(string));
  const Value half = padded(string, length + (format.width - length) / 2, format.fill, Side::left);
  return padded(half, format.width, format.fill, Side::right);
}

Value formatted_string(const Value& string, const FieldFormat& format) {
  const std::size_t end =
      format.precision < 0 ? string.size() : offset_of(string, format.precision);
  return aligned(string.slice(0, end), format, '<');
}

Value formatted_number(const Value& number, const FieldFormat& format) {
  const char type = format.type == 0 && number.is_integral() ? 'd' : format.type;
  const bool is_integer = std::string_view("bdoxX").find(type) != not_found;
  std::string digits = is_integer ? integer_digits(number.as_integer(), type)
                                  : real_digits(std::abs(number.as_real()), type, format.precision);
  if (format.grouping != 0) {
    for (std::size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3;)
      digits.insert(at -= 3, 1, format.grouping);
  }
  std::string head;
  const char sign = std::signbit(number.as_real()) ? '-' : format.sign;
  if (sign != 0) head += sign;
  if (format.has_base_prefix && is_integer && type != 'd') head += {'0', type};
  Value body = Value::string(digits);
  if (is_integer) body = padded(body, format.precision, Value::string("0"), Side::left);
  if (format.align == '=')
    body = padded(body, format.width - std::ssize(head), format.fill, Side::left);
  return aligned(Value::string(head).followed_by(body), format, '>');
}

/// What follows a '%' and its key.
FieldFormat read_percent_format(PatternReader& reader) {
  FieldFormat format;
  format.align = '>';
  while (const char flag = reader.accept("-0+ #")) {
    if (flag == '-') format.align = '<';
    if (flag == '0' && format.align != '<') format.align = '=';
    if (flag == '+' || (flag == ' ' && format.sign == 0)) format.sign = flag;
    if (flag == '#') format.has_base_prefix = true;
  }
  format.width = reader.take_number();
  if (reader.accept(".") != 0) format.precision = reader.take_number();
  format.type = reader.expect("srdiuoxXeEfFgG");
  if (format.type == 'i' || format.type == 'u') format.type = 'd';
  if (format.align == '=' && format.type != 's' && format.type != 'r')
    format.fill = Value::string("0");
  return format;
}

/// What follows the ':' in braces.
FieldFormat read_brace_format(const Value& specification, bool is_number) {
  constexpr std::string_view alignments = "<>^=";
  PatternReader reader(specification);
  FieldFormat format;
  const std::size_t second = offset_of(specification, 1);
  const bool has_fill =
      second < specification.size() && alignments.find(specification.view()[second]) != not_found;
  if (has_fill) format.fill = reader.take(second);
  format.align = reader.accept(alignments);
  if (const char sign = reader.accept("+- "); sign != '-') format.sign = sign;
  format.has_base_prefix = reader.accept("#") != 0;
  if (reader.accept("0") != 0) {
    if (!has_fill) format.fill = Value::string("0");
    if (format.align == 0 && is_number) format.align = '=';
  }
  format.width = reader.take_number();
  format.grouping = reader.accept(",_");
  if (reader.accept(".") != 0) format.precision = reader.take_number();
  format.type = reader.accept(is_number ? "bdoxXeEfFgG%" : "s");
  if (!reader.is_done()) reader.refuse_pattern();
  return format;
}

class BraceFormatter {
 public:
  explicit BraceFormatter(const Arguments& arguments) : arguments_(arguments) {}

  /// Up to the end or, in a field's specification, up to the brace that closes that field.
  Value expand(PatternReader& reader, bool escapes, int depth) {
    Text text;
    while (true) {
      text.append(reader.take_until("{}"));
      if (reader.is_done() || (depth > 0 && reader.rest()[0] == '}')) break;
      const char brace = reader.expect("{}");
      if (reader.rest().starts_with(brace)) {
        text.append(reader.take(1));
      } else {
        if (brace == '}' || depth > 1) reader.refuse_pattern();
        const Value field = read_field(reader, depth);
        text.append(escapes ? escaped(field) : field);
      }
    }
    return Value::string(std::move(text));
  }

 private:
  Value read_field(PatternReader& reader, int depth) {
    Value value = argument(reader.take_until(".[!:}"));
    while (const char access = reader.accept(".[")) {
      const Value key = reader.take_until(access == '.' ? ".[!:}" : "]");
      if (access == '[') reader.expect("]");
      const std::optional<std::int64_t> index = parse_integer(key.view(), 10);
      value = access == '.' ? attribute_of(value, key)
                            : item_of(value, index ? Value::integer(*index) : key);
    }
    if (reader.accept("!") != 0)
      value = reader.expect("sr") == 's' ? printed(value) : represented(value);
    const Value specification =
        reader.accept(":") != 0 ? expand(reader, false, depth + 1) : Value();
    reader.expect("}");
    if (!specification.is_true()) return printed(value);
    const FieldFormat format = read_brace_format(specification, value.is_number());
    return value.is_number() ? formatted_number(value, format) : formatted_string(value, format);
  }

  const Value& argument(const Value& name) {
    const std::optional<std::int64_t> index =
        name.size() == 0 ? next_index_++ : parse_integer(name.view(), 10);
    if (index && *index >= 0 && *index < std::ssize(arguments_.positional))
      return arguments_.positional[*index];
    const Value* found = arguments_.keywords.find(name);
    if (found == nullptr) refuse("a format has no argument for '{{{:.200}}}'", name.view());
    return *found;
  }

  const Arguments& arguments_;
  std::int64_t next_index_ = 0;
};

}  // namespace

Value format_with_percents(const Value& pattern, const Value& values) {
  const Value positional = values.is(Kind::tuple) ? values : Value::list({values});
  std::size_t used = 0;
  Text text;
  for (PatternReader reader(pattern); !reader.is_done();) {
    text.append(reader.take_until("%"));
    if (reader.accept("%") == 0) break;
    if (reader.rest().starts_with('%')) {
      text.append(reader.take(1));
      continue;
    }
    const Value* value = used < positional.size() ? &positional[used] : nullptr;
    if (reader.accept("(") != 0) {
      value = values.as_dict().find(reader.take_until(")"));
      reader.expect(")");
    }
    if (value == nullptr) refuse("the format '{:.200}' lacks an argument", pattern.view());
    ++used;
    const FieldFormat format = read_percent_format(reader);
    if (format.type == 's' || format.type == 'r') {
      const Value string = format.type == 's' ? printed(*value) : represented(*value);
      text.append(formatted_string(pattern.is_markup() ? escaped(string) : string, format));
    } else if (format.type == 'd' && value->is(Kind::real)) {
      text.append(formatted_number(Value::integer(truncated(value->as_real())), format));
    } else {
      text.append(formatted_number(*value, format));
    }
  }
  // Python takes whatever has items for a mapping, of which a format may use nothing.
  const bool is_mapping =
      values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (used < positional.size() && !is_mapping)
    refuse("the format '{:.200}' has too many arguments", pattern.view());
  return Value::string(std::move(text)).with(pattern.flavor());
}

Value format_with_braces(const Value& pattern, const Arguments& arguments) {
  PatternReader reader(pattern);
  return BraceFormatter(arguments).expand(reader, pattern.is_markup(), 0).with(pattern.flavor());
}

}  // namespace weft::models::jinja
