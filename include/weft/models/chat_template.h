// Chat templates: the Jinja programs that turn a list of messages into a model's prompt.

#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace weft::models {

/// What a template is given: None, a bool, a number, UTF-8 text, a list, or a dict that keeps the
/// order of its keys. It never changes, and is cheap to copy.
class ChatValue {
 public:
  using List = std::vector<ChatValue>;
  using Dict = std::vector<std::pair<std::string, ChatValue>>;
  /// Python's None, bool, int, float, str, list and dict.
  enum class Kind : std::uint8_t { none, boolean, integer, real, string, list, dict };

  /// Lists and dicts may nest this deep.
  static constexpr int max_depth = 64;
  /// The limit of `size_in_bytes`.
  static constexpr std::int64_t max_bytes = std::int64_t{256} << 20;

  /// None.
  ChatValue() = default;
  ChatValue(std::nullptr_t) {}
  /// A bool or an integer.
  template <std::integral T>
  ChatValue(T number)
      : ChatValue(std::same_as<T, bool> ? Kind::boolean : Kind::integer,
                  static_cast<std::int64_t>(number), std::unsigned_integral<T>) {}
  ChatValue(double number);
  ChatValue(std::string text);
  ChatValue(std::string_view text) : ChatValue(std::string(text)) {}
  ChatValue(const char* text) : ChatValue(std::string(text)) {}
  /// As in `ChatValue::list({1, "two"})`.
  static ChatValue list(List items);
  /// As in `ChatValue::dict({{"city", "Oslo"}})`. A repeated key keeps its first place and its last
  /// value, as in Python.
  static ChatValue dict(Dict members);
  /// Text that is not JSON is a format error.
  static ChatValue from_json(std::string_view json);

  /// Asking for the content of another kind than this is an error.
  Kind kind() const;
  bool as_bool() const;
  std::int64_t as_integer() const;
  double as_double() const;
  const std::string& as_string() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  /// Null unless it is a dict with this key.
  const ChatValue* find(std::string_view key) const;
  /// The bytes of all its text, and 16 for each value and key in it.
  std::int64_t size_in_bytes() const;

 private:
  struct Content;

  ChatValue(Kind kind, std::int64_t number, bool is_unsigned);
  explicit ChatValue(Content&& content);
  const Content& content(Kind expected) const;

  std::shared_ptr<const Content> content_;
};

/// One turn of a chat: a dict, usually with a "role" and a "content".
class ChatMessage {
 public:
  /// `content` is text, a list of parts, or None. `more` has any other keys, such as "tool_calls"
  /// and "reasoning_content".
  ChatMessage(std::string role, ChatValue content, ChatValue::Dict more = {});
  /// From any dict.
  explicit ChatMessage(ChatValue dict);

  /// The dict.
  const ChatValue& value() const { return value_; }

 private:
  ChatValue value_;
};

struct RenderOptions {
  /// Ends the prompt with the start of the assistant's turn.
  bool add_generation_prompt = false;
  /// Ends the prompt with the last message's content, so that the model continues it.
  bool continue_final_message = false;
  /// A list of the JSON schemas of the functions that the model may call, or None.
  ChatValue tools = {};
  /// Any others that the template reads, such as "bos_token", "eos_token", "enable_thinking" and
  /// "documents". Only those whose names end in "_token" or "_tokens" may hold control tokens.
  ChatValue::Dict variables = {};
  /// What `strftime_now` shows, in the local time zone. By default it is the present.
  std::optional<std::time_t> now = {};
  /// The default is 10 million, plus 100 for each byte of input and for each pair of messages, up
  /// to 10 billion.
  std::optional<std::int64_t> max_steps = {};
  /// In bytes, for the template's values and its output. The default is 128 MiB plus 64 times the
  /// input, up to 4 GiB.
  std::optional<std::int64_t> max_memory = {};
};

/// A prompt, and the parts of it in which no control token should take effect.
struct RenderedChat {
  std::string text;
  /// The sorted [begin, end) byte ranges that came from messages, tools and variables, for
  /// `EncodeOptions::plain_ranges`. They leave out a role or a variable that is a single word, from
  /// which a template may build a control token such as `<|user|>`.
  std::vector<std::pair<std::size_t, std::size_t>> plain_ranges;
};

/// Renders chats as Hugging Face's transformers does. It is a handle, which threads may share.
class ChatTemplate {
 public:
  /// From Jinja source of at most 1 MiB. A syntax error is a format error that gives its line.
  explicit ChatTemplate(std::string_view source);

  /// If the template refuses the chat, fails on it or passes a limit, that is an argument error
  /// that gives the template's line.
  std::string render(const std::vector<ChatMessage>& messages,
                     const RenderOptions& options = {}) const;
  /// The same text, with what a tokenizer needs to keep the messages' text from acting as control
  /// tokens.
  RenderedChat render_with_ranges(const std::vector<ChatMessage>& messages,
                                  const RenderOptions& options = {}) const;

 private:
  struct Compiled;

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace weft::models

#pragma GCC visibility pop
