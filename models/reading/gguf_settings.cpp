#include "reading/gguf_settings.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fail.h"

namespace weft::models {
namespace {

template <class Content>
concept GgufNumber = std::is_arithmetic_v<Content> && !std::is_same_v<Content, bool>;

template <class Content>
concept GgufList = std::is_same_v<Content, std::vector<typename Content::value_type>>;

/// NaN if it is no number.
double gguf_number(const gguf::Value& value) {
  return std::visit(
      []<class Content>(const Content& content) {
        if constexpr (GgufNumber<Content>) return static_cast<double>(content);
        return std::nan("");
      },
      value);
}

/// The items of a list of numbers, if `accepts` takes each.
template <class Number, class Accepts>
std::optional<std::vector<Number>> gguf_numbers(const gguf::Value* value, const Accepts& accepts) {
  if (!value) return {};
  return std::visit(
      [&]<class Content>(const Content& content) -> std::optional<std::vector<Number>> {
        if constexpr (GgufList<Content>) {
          if constexpr (GgufNumber<typename Content::value_type>) {
            if (std::all_of(content.begin(), content.end(), accepts))
              return std::vector<Number>(content.begin(), content.end());
          }
        }
        return {};
      },
      *value);
}

/// Nothing if it is no list.
std::optional<std::size_t> gguf_list_size(const gguf::Value* value) {
  if (!value) return {};
  return std::visit(
      []<class Content>(const Content& content) -> std::optional<std::size_t> {
        if constexpr (GgufList<Content>) return content.size();
        return {};
      },
      *value);
}

}  // namespace

GgufSettings::GgufSettings(std::shared_ptr<const gguf::Header> header, std::string file)
    : header_(std::move(header)), file_(std::move(file)) {}

GgufSettings GgufSettings::operator[](std::string_view key) const {
  GgufSettings member = *this;
  member.key_.append(key_.empty() ? "" : ".").append(key);
  const auto found = header_->metadata.find(member.key_);
  member.value_ = found == header_->metadata.end() ? nullptr : &found->second;
  member.is_nested_list_ = std::ranges::count(header_->skipped_keys, member.key_) > 0;
  return member;
}

bool GgufSettings::is_list() const { return is_nested_list_ || gguf_list_size(value_); }

std::size_t GgufSettings::size() const { return gguf_list_size(value_).value_or(0); }

std::string GgufSettings::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback) return std::string(*fallback);
  const auto* content = std::get_if<std::string>(value_);
  if (!content) refuse("and should be text");
  return *content;
}

bool GgufSettings::flag(std::optional<bool> fallback) const {
  if (!*this && fallback) return *fallback;
  const auto* content = std::get_if<bool>(value_);
  if (!content) refuse("and should be true or false");
  return *content;
}

double GgufSettings::number(std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  const double content = value_ ? gguf_number(*value_) : std::nan("");
  if (!std::isfinite(content)) refuse("and should be a finite number");
  return content;
}

double GgufSettings::positive(std::optional<double> fallback) const {
  const double content = number(fallback);
  if (!(content > 0)) refuse("and should be positive");
  return content;
}

std::int64_t GgufSettings::integer(std::int64_t least, std::int64_t most,
                                   std::optional<std::int64_t> fallback) const {
  if (!*this && fallback) return *fallback;
  const std::optional<std::int64_t> content = value_ ? gguf::integer_in(*value_) : std::nullopt;
  if (!content || *content < least || *content > most)
    refuse(fmt::format("and should be a whole number from {} to {}", least, most));
  return *content;
}

const std::vector<std::string>& GgufSettings::texts() const {
  static const std::vector<std::string> none;
  if (has_no_items()) return none;
  const auto* items = std::get_if<std::vector<std::string>>(value_);
  if (!items) refuse("and should be a list of texts");
  return *items;
}

std::vector<bool> GgufSettings::flags() const {
  if (has_no_items()) return {};
  const auto* items = std::get_if<std::vector<bool>>(value_);
  if (!items) refuse("and should be a list of true or false");
  return *items;
}

std::vector<double> GgufSettings::numbers() const {
  if (has_no_items()) return {};
  auto items = gguf_numbers<double>(value_, [](double item) { return !std::isnan(item); });
  if (!items) refuse("and should be a list of numbers");
  return std::move(*items);
}

std::vector<std::int64_t> GgufSettings::integers(std::int64_t least, std::int64_t most) const {
  if (has_no_items()) return {};
  auto items = gguf_numbers<std::int64_t>(value_, [&]<class Item>([[maybe_unused]] Item item) {
    if constexpr (std::is_integral_v<Item>)
      return std::cmp_greater_equal(item, least) && std::cmp_less_equal(item, most);
    return false;
  });
  if (!items)
    refuse(fmt::format("and should be a list of whole numbers from {} to {}", least, most));
  return std::move(*items);
}

/// Writers give an empty list any type.
bool GgufSettings::has_no_items() const {
  return !*this || gguf_list_size(value_) == std::size_t{0};
}

std::string GgufSettings::describe() const {
  const char* otherwise = is_nested_list_ ? "a list of lists" : "missing";
  return fmt::format("'{}': {:.200} is {:.200}", file_, key_,
                     value_ ? gguf::describe(*value_) : otherwise);
}

void GgufSettings::refuse(std::string_view reason) const {
  fail(ErrorKind::format, "{}, {}", describe(), reason);
}

void GgufSettings::refuse_as_unsupported(std::string_view advice) const {
  fail(ErrorKind::unsupported, "{}, which weft does not support{}{}", describe(),
       advice.empty() ? "" : "; ", advice);
}

}  // namespace weft::models
