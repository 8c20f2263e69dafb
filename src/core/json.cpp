// nlohmann/json is slow to compile, so only this file includes it.

#include <weft/json.h>

#include <nlohmann/json.hpp>

#include <limits>
#include <utility>

#include "core/fail.h"

namespace weft::json {
namespace {

/// Passes the events of nlohmann's parser to a `Handler`. Returning false stops the parser.
class SaxAdapter {
 public:
  explicit SaxAdapter(Handler& handler) : handler_(handler) {}

  std::optional<std::string> take_fault() { return std::move(fault_); }

  bool null() { return pass(Value()); }
  bool boolean(bool flag) { return pass(Value(flag)); }
  bool number_float(double number, const std::string&) { return pass(Value(number)); }
  /// It was written with a minus sign, which only a double can keep on a zero.
  bool number_integer(std::int64_t number) {
    return pass(number == 0 ? Value(-0.0) : Value(number));
  }
  bool number_unsigned(std::uint64_t number) {
    const bool fits = number <= std::uint64_t{std::numeric_limits<std::int64_t>::max()};
    return pass(fits ? Value(static_cast<std::int64_t>(number))
                     : Value(static_cast<double>(number)));
  }
  static bool binary(nlohmann::json::binary_t&) { return false; }  // JSON has no such values.

  bool string(std::string& text) {
    handler_.string(text);
    return true;
  }
  bool key(std::string& text) {
    handler_.key(text);
    return true;
  }

  bool start_array(std::size_t) {
    handler_.start_array();
    return descend();
  }
  bool end_array() {
    --depth_;
    handler_.end_array();
    return true;
  }
  bool start_object(std::size_t) {
    handler_.start_object();
    return descend();
  }
  bool end_object() {
    --depth_;
    handler_.end_object();
    return true;
  }

  bool parse_error(std::size_t position, const std::string&,
                   const nlohmann::json::exception& error) {
    // Its message starts with the exception's name, and ends with the text's own bytes.
    std::string_view cause = error.what();
    cause = cause.substr(cause.find("] ") + 2);
    fault_ = fmt::format("is not valid JSON, near byte {}: {:.200}", position,
                         cause.substr(0, cause.find("; last read")));
    return false;
  }

 private:
  bool pass(Value&& value) {
    handler_.scalar(std::move(value));
    return true;
  }

  bool descend() {
    if (++depth_ > max_depth) fault_ = fmt::format("nests more than {} levels deep", max_depth);
    return !fault_;
  }

  Handler& handler_;
  int depth_ = 0;
  std::optional<std::string> fault_;
};

class TreeBuilder final : public Handler {
 public:
  explicit TreeBuilder(std::string_view subject) : subject_(subject) {}

  Value take() { return std::move(root_); }

  void start_array() override { open_.emplace_back(); }
  void end_array() override { close(Value(std::move(open_.back().items))); }
  void start_object() override { open_.emplace_back().is_object = true; }
  void end_object() override { close(Value(std::move(open_.back().members))); }
  void key(std::string_view text) override { open_.back().key = text; }
  void string(std::string_view text) override { add(Value(std::string(text))); }
  void scalar(Value&& value) override { add(std::move(value)); }

 private:
  /// An array or an object whose end has not come yet.
  struct Container {
    bool is_object = false;
    Array items;
    Object members;
    std::string key;  ///< Of the member whose value comes next.
  };

  void close(Value&& container) {
    open_.pop_back();
    add(std::move(container));
  }

  void add(Value&& value) {
    if (++count_ > max_values) {
      fail(ErrorKind::format, "{} has more than {} values", subject_, max_values);
    }
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.is_object) {
      parent.members.insert_or_assign(std::move(parent.key), std::move(value));
    } else {
      parent.items.push_back(std::move(value));
    }
  }

  std::string_view subject_;
  std::vector<Container> open_;
  std::int64_t count_ = 0;
  Value root_;
};

}  // namespace

Value::Value() = default;
Value::Value(bool flag) : content_(flag) {}
Value::Value(std::int64_t number) : content_(number) {}
Value::Value(double number) : content_(number) {}
Value::Value(std::string text) : content_(std::make_unique<std::string>(std::move(text))) {}
Value::Value(Array items) : content_(std::make_unique<Array>(std::move(items))) {}
Value::Value(Object members) : content_(std::make_unique<Object>(std::move(members))) {}

Value::Value(const Value& other) {
  std::visit(
      [this]<class T>(const T& held) {
        if constexpr (std::is_copy_constructible_v<T>) {
          content_.emplace<T>(held);
        } else {
          content_.emplace<T>(std::make_unique<typename T::element_type>(*held));
        }
      },
      other.content_);
}

Value::Value(Value&& other) noexcept : content_(std::move(other.content_)) {
  other.content_.emplace<std::monostate>();
}

Value& Value::operator=(Value other) noexcept {
  content_ = std::move(other.content_);
  return *this;
}

Value::~Value() = default;

bool Value::is_null() const { return std::holds_alternative<std::monostate>(content_); }
bool Value::is_bool() const { return std::holds_alternative<bool>(content_); }
bool Value::is_number() const { return is_integer() || std::holds_alternative<double>(content_); }
bool Value::is_integer() const { return std::holds_alternative<std::int64_t>(content_); }
bool Value::is_string() const {
  return std::holds_alternative<std::unique_ptr<std::string>>(content_);
}
bool Value::is_array() const { return std::holds_alternative<std::unique_ptr<Array>>(content_); }
bool Value::is_object() const { return std::holds_alternative<std::unique_ptr<Object>>(content_); }

template <class T>
const T& Value::get(const char* expected) const {
  const T* held = std::get_if<T>(&content_);
  if (!held) fail(ErrorKind::format, "expected {} in JSON, got {:.200}", expected, dump());
  return *held;
}

bool Value::as_bool() const { return get<bool>("true or false"); }
double Value::as_double() const {
  return is_integer() ? static_cast<double>(as_integer()) : get<double>("a number");
}
std::int64_t Value::as_integer() const { return get<std::int64_t>("an integer"); }
const std::string& Value::as_string() const {
  return *get<std::unique_ptr<std::string>>("a string");
}
const Array& Value::as_array() const { return *get<std::unique_ptr<Array>>("an array"); }
const Object& Value::as_object() const { return *get<std::unique_ptr<Object>>("an object"); }

std::size_t Value::size() const {
  if (is_array()) return as_array().size();
  return is_object() ? as_object().size() : 0;
}

const Value* Value::find(std::string_view key) const {
  if (!is_object()) return nullptr;
  const Object& members = as_object();
  const auto found = members.find(key);
  return found == members.end() ? nullptr : &found->second;
}

const Value& Value::operator[](std::string_view key) const {
  const Value* member = find(key);
  if (!member) fail(ErrorKind::format, "the JSON {:.200} has no member '{}'", dump(), key);
  return *member;
}

const Value& Value::operator[](std::size_t index) const {
  const Array& items = as_array();
  if (index >= items.size()) {
    fail(ErrorKind::format, "the JSON {:.200} has no item {}", dump(), index);
  }
  return items[index];
}

std::string Value::dump() const {
  if (is_null()) return "null";
  if (is_bool()) return as_bool() ? "true" : "false";
  if (is_integer()) return std::to_string(as_integer());
  if (is_number()) return nlohmann::json(as_double()).dump();
  if (is_string()) return quote(as_string());
  std::string text = is_array() ? "[" : "{";
  const auto next = [&]() -> std::string& { return text.append(text.size() > 1 ? "," : ""); };
  if (is_array()) {
    for (const Value& item : as_array()) next().append(item.dump());
  } else {
    for (const auto& [key, member] : as_object()) {
      next().append(quote(key)).append(":").append(member.dump());
    }
  }
  text += is_array() ? ']' : '}';
  return text;
}

Value parse(std::string_view text, std::string_view subject) {
  TreeBuilder builder(subject);
  if (const std::optional<std::string> fault = scan(text, builder)) {
    fail(ErrorKind::format, "{} {}", subject, *fault);
  }
  return builder.take();
}

std::optional<std::string> scan(std::string_view text, Handler& handler) {
  // nlohmann::json::sax_parse would also compile the readers of five binary formats.
  using Input = nlohmann::detail::iterator_input_adapter<const char*>;
  nlohmann::detail::parser<nlohmann::json, Input> parser(
      Input(text.data(), text.data() + text.size()));
  SaxAdapter adapter(handler);
  parser.sax_parse(&adapter);
  return adapter.take_fault();
}

std::string quote(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<std::string> try_quote(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    return std::nullopt;
  }
}

}  // namespace weft::json
