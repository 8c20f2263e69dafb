#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weft/io/gguf.h>

namespace weft::models {

/// The metadata of a GGUF file, one of its values, or the place of an absent one. Its errors name
/// the file and the key.
class GgufSettings {
 public:
  GgufSettings(std::shared_ptr<const gguf::Header> header, std::string file);

  const gguf::Header& header() const { return *header_; }
  const std::string& file() const { return file_; }

  /// Keys are joined with a dot, so `["llama"]["block_count"]` is `["llama.block_count"]`.
  GgufSettings operator[](std::string_view key) const;
  /// This value, or `other` if it is absent.
  GgufSettings or_else(const GgufSettings& other) const { return *this || !other ? *this : other; }

  explicit operator bool() const { return value_ != nullptr || is_nested_list_; }
  bool is_list() const;
  /// The number of its items, and 0 if it is no list.
  std::size_t size() const;

  // Without a fallback, the value must be present.

  std::string text(std::optional<std::string_view> fallback = {}) const;
  bool flag(std::optional<bool> fallback = {}) const;
  /// Of any integer or floating-point type. It is finite.
  double number(std::optional<double> fallback = {}) const;
  double positive(std::optional<double> fallback = {}) const;
  /// Of any integer type.
  std::int64_t integer(std::int64_t least, std::int64_t most,
                       std::optional<std::int64_t> fallback = {}) const;

  // A list that is absent is empty.

  /// They live as long as the header.
  const std::vector<std::string>& texts() const;
  std::vector<bool> flags() const;
  /// They may be infinite, as the scores of tokens can be, but not NaN.
  std::vector<double> numbers() const;
  std::vector<std::int64_t> integers(std::int64_t least, std::int64_t most) const;

  /// "'model.gguf': llama.block_count is 0, " and then the reason.
  [[noreturn]] void refuse(std::string_view reason) const;
  [[noreturn]] void refuse_as_unsupported(std::string_view advice = {}) const;

 private:
  bool has_no_items() const;
  std::string describe() const;

  std::shared_ptr<const gguf::Header> header_;
  std::string file_;
  std::string key_;
  const gguf::Value* value_ = nullptr;
  bool is_nested_list_ = false;  // The file has it, and the header leaves it out.
};

}  // namespace weft::models
