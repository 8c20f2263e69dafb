#include <weft/models/json.h>

#include <cmath>

#include "fail.h"
#include "reading/file.h"

namespace weft::models {
namespace {

constexpr std::uintmax_t max_json_bytes = 100'000'000;

/// Values do not carry their places, since only an error needs one.
std::optional<std::string> place_of(const json::Value* wanted, const json::Value& within) {
  if (wanted == &within) return "";
  if (within.is_array()) {
    for (std::size_t i = 0; i < within.size(); ++i) {
      if (const auto rest = place_of(wanted, within[i])) return fmt::format("[{}]{}", i, *rest);
    }
  } else if (within.is_object()) {
    for (const auto& [key, member] : within.as_object()) {
      if (const auto rest = place_of(wanted, member)) return fmt::format(".{}{}", key, *rest);
    }
  }
  return {};
}

}  // namespace

struct Json::Document {
  std::string file;
  json::Value root;
};

Json Json::read(const std::string& path) { return parse(read_file(path, max_json_bytes), path); }

Json Json::read_if(const std::optional<std::string>& path) {
  return path ? read(*path) : parse("null", "");
}

Json Json::parse(std::string_view text, const std::string& file) {
  if (const std::string_view impostor = impostor_in(text); !impostor.empty()) {
    fail(ErrorKind::format, "'{}' is {}", file, impostor);
  }
  Json whole;
  whole.document_ = std::make_shared<const Document>(
      Document{file, json::parse(text, fmt::format("'{}'", file))});
  whole.value_ = &whole.document_->root;
  return whole;
}

Json::operator bool() const { return missing_.empty() && !value_->is_null(); }
bool Json::is_text() const { return *this && value_->is_string(); }
bool Json::is_list() const { return *this && value_->is_array(); }
bool Json::is_object() const { return *this && value_->is_object(); }
bool Json::is_off() const {
  if (!*this) return true;
  if (value_->is_bool()) return !value_->as_bool();
  if (value_->is_number()) return value_->as_double() == 0;
  return !value_->is_string() && value_->size() == 0;
}

std::size_t Json::size() const { return is_list() || is_object() ? value_->size() : 0; }

Json Json::operator[](std::string_view key) const {
  if (*this && !is_object()) refuse("and should be an object");
  Json member = *this;
  if (const json::Value* found = *this ? value_->find(key) : nullptr) {
    member.value_ = found;
  } else {
    member.missing_.append(".").append(key);
  }
  return member;
}

std::vector<Json> Json::items() const {
  if (!*this) return {};
  if (!is_list()) refuse("and should be a list");
  std::vector<Json> items(value_->size(), *this);
  for (std::size_t i = 0; i < items.size(); ++i) items[i].value_ = &(*value_)[i];
  return items;
}

void Json::for_each_member(
    const std::function<void(const std::string&, const Json&)>& visit) const {
  if (!is_object()) refuse("and should be an object");
  Json member = *this;
  for (const auto& [key, value] : value_->as_object()) {
    member.value_ = &value;
    visit(key, member);
  }
}

std::string Json::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback) return std::string(*fallback);
  if (!is_text()) refuse("and should be text");
  return value_->as_string();
}

bool Json::flag(std::optional<bool> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!*this || !value_->is_bool()) refuse("and should be true or false");
  return value_->as_bool();
}

double Json::number(std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!*this || !value_->is_number()) refuse("and should be a number");
  return value_->as_double();
}

double Json::positive(std::optional<double> fallback) const {
  const double value = number(fallback);
  if (!(value > 0)) refuse("and should be positive");
  return value;
}

std::int64_t Json::integer(std::int64_t least, std::int64_t most,
                           std::optional<std::int64_t> fallback) const {
  if (!*this && fallback) return *fallback;
  const double value = *this && value_->is_number() ? value_->as_double() : std::nan("");
  if (value != std::floor(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most)) {
    refuse(fmt::format("and should be a whole number from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(value);
}

std::string Json::describe() const {
  const std::string place = place_of(value_, document_->root).value_or("") + missing_;
  return fmt::format("'{}': {:.200} is {:.200}", document_->file,
                     place.empty() ? "its content" : place.substr(place[0] == '.' ? 1 : 0),
                     missing_.empty() ? value_->dump() : "missing");
}

void Json::refuse(std::string_view reason) const {
  fail(ErrorKind::format, "{}, {}", describe(), reason);
}

void Json::refuse_as_unsupported(std::string_view advice) const {
  fail(ErrorKind::unsupported, "{}, which weft does not support{}{}", describe(),
       advice.empty() ? "" : "; ", advice);
}

void Json::require_off(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const Json member = (*this)[key]; !member.is_off()) member.refuse_as_unsupported();
  }
}

}  // namespace weft::models
