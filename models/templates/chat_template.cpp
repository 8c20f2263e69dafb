#include <weft/models/chat_template.h>

#include <algorithm>

#include "fail.h"
#include "templates/evaluator.h"
#include "templates/values/strings.h"

namespace weft::models {
namespace jinja {
namespace {

/// It follows the content that the model is to continue, to show where the prompt must end. Its
/// space shows whether the template trims that content.
constexpr std::string_view continuation_mark = "WEFT_CONTINUES_THE_MESSAGE_HERE ";

Value from_chat(const ChatValue& value, bool is_untrusted) {
  switch (value.kind()) {
    case ChatValue::Kind::none:
      return {};
    case ChatValue::Kind::boolean:
      return Value::boolean(value.as_bool());
    case ChatValue::Kind::integer:
      return Value::integer(value.as_integer());
    case ChatValue::Kind::real:
      return Value::real(value.as_double());
    case ChatValue::Kind::string:
      return Value::string(value.as_string(), is_untrusted);
    case ChatValue::Kind::list: {
      Values items;
      for (const ChatValue& item : value.as_list()) items.push_back(from_chat(item, is_untrusted));
      return Value::list(std::move(items));
    }
    case ChatValue::Kind::dict:
      break;
  }
  Dict entries;
  for (const auto& [key, member] : value.as_dict())
    entries.set(Value::string(key, is_untrusted), from_chat(member, is_untrusted));
  return Value::dict(std::move(entries));
}

/// A single word has none of the brackets of a control token, so it can only become part of one
/// that the template itself spells.
bool is_single_word(const ChatValue& value) {
  return value.kind() == ChatValue::Kind::string &&
         value.as_string().find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == not_found;
}

Value from_message(const ChatValue& message) {
  Dict entries;
  for (const auto& [key, member] : message.as_dict()) {
    const bool is_trusted = key == "role" && is_single_word(member);
    entries.set(Value::string(key, true), from_chat(member, !is_trusted));
  }
  return Value::dict(std::move(entries));
}

ChatValue with_member(const ChatValue& dict, std::string_view key, ChatValue value) {
  ChatValue::Dict members = dict.as_dict();
  members.emplace_back(key, std::move(value));
  return ChatValue::dict(std::move(members));
}

/// A message's content, or the last of its parts that is text.
const ChatValue& final_text(const ChatValue& message) {
  const ChatValue* content = message.find("content");
  if (content != nullptr && content->kind() == ChatValue::Kind::string) return *content;
  if (content != nullptr && content->kind() == ChatValue::Kind::list) {
    for (auto part = content->as_list().rbegin(); part != content->as_list().rend(); ++part) {
      if (const ChatValue* text = part->find("text")) return *text;
    }
  }
  fail(ErrorKind::argument, "the final message has no text to continue");
}

ChatValue marked_for_continuation(const ChatValue& message) {
  const ChatValue& text = final_text(message);
  const ChatValue marked = text.as_string() + std::string(continuation_mark);
  const ChatValue& content = *message.find("content");
  if (&content == &text) return with_member(message, "content", marked);
  ChatValue::List parts = content.as_list();
  auto part = parts.rbegin();
  while (part->find("text") == nullptr) ++part;
  *part = with_member(*part, "text", marked);
  return with_member(message, "content", ChatValue::list(std::move(parts)));
}

Value cut_at_continuation(const Value& prompt, const ChatValue& message) {
  const std::string_view word = continuation_mark.substr(0, continuation_mark.size() - 1);
  const std::size_t at = prompt.view().rfind(word);
  const Value text = stripped(Value::string(final_text(message).as_string()), {}, Side::both);
  if (at == not_found || find_last(prompt.view(), text.view()) == not_found)
    fail(ErrorKind::argument, "the chat template drops or changes the message to be continued");
  const Value kept = prompt.slice(0, at);
  const bool is_trimmed = !prompt.view().substr(at).starts_with(continuation_mark);
  return is_trimmed ? stripped(kept, {}, Side::right) : kept;
}

Dict variables_of(const std::vector<ChatMessage>& messages, const RenderOptions& options) {
  Values turns;
  for (const ChatMessage& message : messages) {
    const bool is_continued = options.continue_final_message && &message == &messages.back();
    turns.push_back(
        from_message(is_continued ? marked_for_continuation(message.value()) : message.value()));
  }
  Dict variables;
  variables.set(Value::string("messages"), Value::list(std::move(turns)));
  variables.set(Value::string("tools"), from_chat(options.tools, true));
  variables.set(Value::string("documents"), {});
  variables.set(Value::string("add_generation_prompt"),
                Value::boolean(options.add_generation_prompt));
  for (const auto& [name, value] : options.variables) {
    if (name == "messages")
      fail(ErrorKind::argument, "'messages' cannot be given as a variable too");
    const bool is_trusted =
        name.ends_with("_token") || name.ends_with("_tokens") || is_single_word(value);
    variables.set(Value::string(name), from_chat(value, !is_trusted));
  }
  return variables;
}

/// The limits grow with the chat, so a template that runs away on a short one is stopped at once.
Budget budget_for(const std::vector<ChatMessage>& messages, const RenderOptions& options) {
  std::int64_t bytes = options.tools.size_in_bytes();
  for (const ChatMessage& message : messages) bytes += message.value().size_in_bytes();
  for (const auto& variable : options.variables) bytes += variable.second.size_in_bytes();
  if (bytes > ChatValue::max_bytes) {
    fail(ErrorKind::argument, "the chat has {} bytes, and the limit is {}", bytes,
         ChatValue::max_bytes);
  }
  // Some templates go through all the messages for each message.
  const std::int64_t pairs = std::ssize(messages) * std::ssize(messages);
  const std::int64_t steps = options.max_steps.value_or(
      std::min<std::int64_t>(10'000'000 + 100 * (bytes + pairs), 10'000'000'000));
  const std::int64_t memory =
      options.max_memory.value_or(std::min((128 << 20) + 64 * bytes, std::int64_t{4} << 30));
  if (steps < 1 || memory < 1)
    fail(ErrorKind::argument, "max_steps and max_memory must be positive");
  return {static_cast<std::size_t>(steps), static_cast<std::size_t>(memory)};
}

}  // namespace
}  // namespace jinja

struct ChatTemplate::Compiled {
  jinja::Program program;
};

ChatTemplate::ChatTemplate(std::string_view source)
    : compiled_(std::make_shared<const Compiled>(Compiled{jinja::compile_template(source)})) {}

std::string ChatTemplate::render(const std::vector<ChatMessage>& messages,
                                 const RenderOptions& options) const {
  return render_with_ranges(messages, options).text;
}

RenderedChat ChatTemplate::render_with_ranges(const std::vector<ChatMessage>& messages,
                                              const RenderOptions& options) const {
  if (options.continue_final_message && options.add_generation_prompt)
    fail(ErrorKind::argument,
         "a prompt cannot both continue the final message and start a new one");
  if (options.continue_final_message && messages.empty())
    fail(ErrorKind::argument, "there is no final message to continue");
  const jinja::Budget budget = jinja::budget_for(messages, options);
  jinja::Value prompt = jinja::evaluate(compiled_->program, jinja::variables_of(messages, options),
                                        options.now.value_or(std::time(nullptr)));
  if (options.continue_final_message)
    prompt = jinja::cut_at_continuation(prompt, messages.back().value());

  RenderedChat chat;
  chat.text = prompt.view();
  for (std::size_t offset = 0; offset < prompt.size();) {
    const jinja::Text::Run run = prompt.run_at(offset);
    if (run.is_untrusted) chat.plain_ranges.emplace_back(offset, run.end);
    offset = run.end;
  }
  return chat;
}

}  // namespace weft::models
