// JSON, as the headers of tensor files and the settings of models use it.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace weft::json {

/// Arrays and objects may nest this deep.
inline constexpr int max_depth = 64;
/// A tree takes far more memory than its text, so `parse` builds at most this many values.
inline constexpr std::int64_t max_values = 10'000'000;

class Value;
using Array = std::vector<Value>;
using Object = std::map<std::string, Value, std::less<>>;

/// A tree of JSON values. Asking one for a type, item or member that it lacks is a format error.
class Value {
 public:
  /// Null.
  Value();
  explicit Value(bool flag);
  explicit Value(std::int64_t number);
  explicit Value(double number);
  explicit Value(std::string text);
  explicit Value(const char* text) : Value(std::string(text)) {}
  explicit Value(Array items);
  explicit Value(Object members);
  Value(const Value& other);
  /// Leaves `other` null.
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  /// Whether it is a number that was written without a fraction or an exponent, and fits an i64.
  bool is_integer() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  bool as_bool() const;
  /// Of any number.
  double as_double() const;
  std::int64_t as_integer() const;
  const std::string& as_string() const;
  const Array& as_array() const;
  const Object& as_object() const;

  /// The number of its items or members, and 0 if it is neither an array nor an object.
  std::size_t size() const;
  /// Null unless it is an object with this member.
  const Value* find(std::string_view key) const;
  const Value& operator[](std::string_view key) const;
  const Value& operator[](std::size_t index) const;

  /// As JSON without spaces. Strings are written as by `quote`, and NaN and infinities as null.
  std::string dump() const;

 private:
  template <class T>
  const T& get(const char* expected) const;

  // The pointers keep a value at 16 bytes.
  std::variant<std::monostate, bool, std::int64_t, double, std::unique_ptr<std::string>,
               std::unique_ptr<Array>, std::unique_ptr<Object>>
      content_;
};

/// Of members with the same key, the last counts. Invalid JSON, which includes NaN and text that is
/// not UTF-8, is a format error whose message starts with `subject`. So is passing a limit.
Value parse(std::string_view text, std::string_view subject = "the text");

/// Receives the parts of a JSON text in their order. It may throw to stop.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual void start_array() = 0;
  virtual void end_array() = 0;
  virtual void start_object() = 0;
  virtual void end_object() = 0;
  virtual void key(std::string_view text) = 0;
  virtual void string(std::string_view text) = 0;
  /// Null, a bool or a number.
  virtual void scalar(Value&& value) = 0;
};

/// Parses without building a tree. If the text is invalid or nests too deeply, returns that fault
/// in words that follow a subject: "is not valid JSON, ...".
[[nodiscard]] std::optional<std::string> scan(std::string_view text, Handler& handler);

/// A JSON string, with U+FFFD for bytes that are not UTF-8.
std::string quote(std::string_view text);
/// A JSON string, or nothing if the text is not UTF-8.
std::optional<std::string> try_quote(std::string_view text);

}  // namespace weft::json

#pragma GCC visibility pop
