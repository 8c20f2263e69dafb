#include <weft/json.h>
#include <weft/models/chat_template.h>

#include <algorithm>
#include <array>
#include <variant>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

constexpr std::int64_t bytes_per_chat_value = 16;

std::int64_t checked_chat_bytes(std::int64_t bytes) {
  if (bytes > ChatValue::max_bytes)
    fail(ErrorKind::argument, "a chat's value has more than {} bytes", ChatValue::max_bytes);
  return bytes;
}

std::int64_t bytes_of_chat_text(std::string_view text) {
  const std::int64_t bytes = checked_chat_bytes(bytes_per_chat_value + std::ssize(text));
  if (const std::size_t valid = valid_length(text); valid < text.size())
    fail(ErrorKind::argument, "a chat's text is not UTF-8, at byte {}", valid);
  return bytes;
}

class ChatValueBuilder final : public json::Handler {
 public:
  ChatValue result;

  void start_array() override { open_.emplace_back(); }
  void start_object() override { open_.emplace_back().is_dict = true; }
  void end_array() override { close(ChatValue::list(std::move(open_.back().items))); }
  void end_object() override { close(ChatValue::dict(std::move(open_.back().members))); }
  void key(std::string_view text) override { open_.back().members.emplace_back(text, nullptr); }
  void string(std::string_view text) override { add(text); }

  void scalar(json::Value&& value) override {
    if (value.is_bool()) return add(value.as_bool());
    if (value.is_integer()) return add(value.as_integer());
    add(value.is_null() ? ChatValue() : ChatValue(value.as_double()));
  }

 private:
  struct Container {
    bool is_dict = false;
    ChatValue::List items;
    ChatValue::Dict members;
  };

  void close(ChatValue container) {
    open_.pop_back();
    add(std::move(container));
  }

  void add(ChatValue value) {
    // Otherwise one flat array could grow far past the limit before its end is checked.
    checked_chat_bytes(++count_ * bytes_per_chat_value);
    if (open_.empty()) {
      result = std::move(value);
    } else if (open_.back().is_dict) {
      open_.back().members.back().second = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
  }

  std::vector<Container> open_;
  std::int64_t count_ = 0;
};

}  // namespace

struct ChatValue::Content {
  Kind kind = Kind::none;
  std::variant<std::int64_t, double, std::string, List, Dict> data;
  std::int64_t bytes = bytes_per_chat_value;
  int depth = 0;

  void contain(const ChatValue& part) {
    bytes = checked_chat_bytes(bytes + part.size_in_bytes());
    if (part.content_ != nullptr) depth = std::max(depth, part.content_->depth + 1);
    if (depth > max_depth)
      fail(ErrorKind::argument, "a chat's lists and dicts nest more than {} deep", max_depth);
  }
};

ChatValue::ChatValue(Content&& content)
    : content_(std::make_shared<const Content>(std::move(content))) {}

ChatValue::ChatValue(Kind kind, std::int64_t number, bool is_unsigned)
    : ChatValue(Content{kind, number}) {
  if (is_unsigned && number < 0) {
    fail(ErrorKind::argument, "the integer {} is too large for a chat",
         static_cast<std::uint64_t>(number));
  }
}

ChatValue::ChatValue(double number) : ChatValue(Content{Kind::real, number}) {}

ChatValue::ChatValue(std::string text) {
  const std::int64_t bytes = bytes_of_chat_text(text);
  *this = ChatValue(Content{Kind::string, std::move(text), bytes});
}

ChatValue ChatValue::list(List items) {
  Content content = {Kind::list, std::move(items), bytes_per_chat_value, 1};
  for (const ChatValue& item : std::get<List>(content.data)) content.contain(item);
  return ChatValue(std::move(content));
}

ChatValue ChatValue::dict(Dict members) {
  Content content = {Kind::dict, std::move(members), bytes_per_chat_value, 1};
  for (const auto& [key, value] : std::get<Dict>(content.data)) {
    content.bytes += bytes_of_chat_text(key);
    content.contain(value);
  }
  return ChatValue(std::move(content));
}

ChatValue ChatValue::from_json(std::string_view json) {
  ChatValueBuilder builder;
  if (const std::optional<std::string> fault = json::scan(json, builder))
    fail(ErrorKind::format, "the text {}", *fault);
  return builder.result;
}

ChatValue::Kind ChatValue::kind() const {
  return content_ != nullptr ? content_->kind : Kind::none;
}

const ChatValue::Content& ChatValue::content(Kind expected) const {
  static constexpr std::array<std::string_view, 7> names = {
      "None", "a bool", "an integer", "a float", "a string", "a list", "a dict"};
  if (kind() != expected) {
    fail(ErrorKind::argument, "expected {} in the chat, but got {}",
         names[static_cast<std::size_t>(expected)], names[static_cast<std::size_t>(kind())]);
  }
  return *content_;
}

bool ChatValue::as_bool() const { return std::get<std::int64_t>(content(Kind::boolean).data) != 0; }
std::int64_t ChatValue::as_integer() const {
  return std::get<std::int64_t>(content(Kind::integer).data);
}
double ChatValue::as_double() const { return std::get<double>(content(Kind::real).data); }
const std::string& ChatValue::as_string() const {
  return std::get<std::string>(content(Kind::string).data);
}
const ChatValue::List& ChatValue::as_list() const {
  return std::get<List>(content(Kind::list).data);
}
const ChatValue::Dict& ChatValue::as_dict() const {
  return std::get<Dict>(content(Kind::dict).data);
}

const ChatValue* ChatValue::find(std::string_view key) const {
  if (kind() != Kind::dict) return nullptr;
  const ChatValue* last = nullptr;
  for (const auto& [name, value] : as_dict()) {
    if (name == key) last = &value;
  }
  return last;
}

std::int64_t ChatValue::size_in_bytes() const {
  return content_ != nullptr ? content_->bytes : bytes_per_chat_value;
}

ChatMessage::ChatMessage(std::string role, ChatValue content, ChatValue::Dict more) {
  ChatValue::Dict members;
  members.emplace_back("role", std::move(role));
  members.emplace_back("content", std::move(content));
  for (auto& member : more) members.push_back(std::move(member));
  value_ = ChatValue::dict(std::move(members));
}

ChatMessage::ChatMessage(ChatValue dict) : value_(std::move(dict)) {
  if (value_.kind() != ChatValue::Kind::dict)
    fail(ErrorKind::argument, "a chat's message must be a dict");
}

}  // namespace weft::models
