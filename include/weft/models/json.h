#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/json.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// A value in a JSON file, or the place of an absent one. Its errors name the file and the place.
/// Null counts as absent.
class Json {
 public:
  /// A file of up to 100,000,000 bytes.
  static Json read(const std::string& path);
  /// Without a file, all of its members are absent.
  static Json read_if(const std::optional<std::string>& path);
  /// `file` is the name that errors give.
  static Json parse(std::string_view text, const std::string& file);

  /// Whether it is present.
  explicit operator bool() const;
  /// Whether its key is missing. In a config that asks for the default, and null asks for none.
  bool is_missing() const { return !missing_.empty(); }
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;
  /// Whether it is absent, false, 0 or an empty list or object: a feature that is off.
  bool is_off() const;

  /// The number of its items or members.
  std::size_t size() const;
  Json operator[](std::string_view key) const;
  /// This value, or `other` if it is absent.
  Json or_else(const Json& other) const { return *this || !other ? *this : other; }
  /// None, if it is absent.
  std::vector<Json> items() const;
  void for_each_member(const std::function<void(const std::string&, const Json&)>& visit) const;

  // Without a fallback, the value must be present.

  std::string text(std::optional<std::string_view> fallback = {}) const;
  bool flag(std::optional<bool> fallback = {}) const;
  double number(std::optional<double> fallback = {}) const;
  double positive(std::optional<double> fallback = {}) const;
  std::int64_t integer(std::int64_t least, std::int64_t most,
                       std::optional<std::int64_t> fallback = {}) const;

  /// "'config.json': rope_scaling.factor is 0, " and then the reason.
  [[noreturn]] void refuse(std::string_view reason) const;
  /// The same for a value that is valid, as an error of the kind `unsupported`.
  [[noreturn]] void refuse_as_unsupported(std::string_view advice = {}) const;
  /// Refuses the first of these members that is not off.
  void require_off(std::initializer_list<std::string_view> keys) const;

 private:
  struct Document;

  std::string describe() const;

  std::shared_ptr<const Document> document_;
  const json::Value* value_ = nullptr;  // If this is absent, the nearest value around it.
  std::string missing_;                 // Then, the keys from there.
};

}  // namespace weft::models

#pragma GCC visibility pop
